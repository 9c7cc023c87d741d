"""Resolves an optimizer's options, axes and search space into methods."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from ...optimizers import RULES
from ..catalog import OptimizerInfo
from ..errors import InputError, unknown
from ..models import definition_of
from ..models.parametrization import check_parametrization
from ..plan import Method, Setting
from ..problem import Options, Problem, Recipe
from ..spec.fields import as_number, key_of, word
from ..spec.recipe import Group
from ..spec.sweep import Dimension, MethodSpec, SearchRange, Spec, step_sizes_of
from .axes import BUDGET_KEYS, option_axes, recipe_variants
from .problems import with_recipe
from .settings import SettingList
from .suites import AXIS, naming_task, task_specs


def label_of(method: MethodSpec, info: OptimizerInfo) -> str:
    return method.label or info.name


def option_named(name: str, info: OptimizerInfo) -> str | None:
    return next((option for option in info.options if key_of(option) == key_of(name)), None)


def methods_of(
    given: MethodSpec, info: OptimizerInfo, spec: Spec, settings: SettingList, field: str
) -> Iterator[Method]:
    """One method for each task, and each combination of the axes of the recipe and of this optimizer's options."""
    own, label = _own_options(given, info, field), label_of(given, info)
    axes = {
        option: values
        for name, values in option_axes(spec).items()
        if (option := option_named(name, info)) and option not in own
    }
    lr = spec.lr if given.lr is None else given.lr
    step_sizes = step_sizes_of(lr)
    for (index, setting, problem, point), values in product(
        _problems(given, info, spec, settings, field), product(*axes.values())
    ):
        on_axes = {
            name: _checked(info, name, value, problem, f"grid.optimizer.{name}")
            for name, value in zip(axes, values, strict=True)
        }
        chosen = {name: _checked(info, name, value, problem, f"{field}.{name}") for name, value in own.items()}
        recipe, usual = (Recipe.model_construct(**dict(each)) for each in (problem, setting.problem))
        yield Method(
            label=label,
            optimizer=info.reference,
            packs=info.packs,
            options=_defaults(info, problem) | on_axes | chosen,
            axes=setting.axes | point | {f"optimizer.{name}": value for name, value in on_axes.items()},
            setting=index,
            step_sizes=step_sizes,
            auto=lr == "auto",
            space=_space(spec, label, info, problem, fixed={*own, *axes}),
            recipe=None if recipe == usual else recipe,
        )


def _problems(
    given: MethodSpec, info: OptimizerInfo, spec: Spec, settings: SettingList, field: str
) -> Iterator[tuple[int, Setting, Problem, Options]]:
    """Each of the method's problems, after its setting's place and the setting, and before its own axes."""
    specs = {point.get(AXIS): own for own, point in task_specs(spec)}
    for task in settings.tasks:
        default = definition_of(task.problem.task.model).recipe
        with naming_task(spec, task.axes):
            check_parametrization(task.problem.task, info, field)
            variants = recipe_variants(specs[task.axes.get(AXIS)], given, default)
            problems = [(with_recipe(task.problem, keys), point) for keys, point in variants]
        for problem, point in problems:
            groups = [
                _own_group(group, info, problem, f"{field}.groups" if given.groups else "groups")
                for group in problem.groups
            ]
            if problem.groups == default.groups:  # Some optimizers take no groups, and have no use for these.
                groups = [group for group in groups if group.options]
            problem = problem.model_copy(update={"groups": groups})
            own_axes = {name: value for name, value in point.items() if name not in BUDGET_KEYS}
            yield *settings.place(task, problem, point), problem, own_axes


def _own_group(group: Group, info: OptimizerInfo, problem: Problem, field: str) -> Group:
    """With those of its options that this optimizer has, as on a grid's axis."""
    options = {}
    for name, value in _with_betas_apart(group.options, info, field):
        if key_of(name) == "lr":
            raise InputError(field, "the step size is what is swept; give a group `lr_scale` in place of `lr`")
        if option := option_named(name, info) or (name if info.open_ended else None):
            options[option] = _checked(info, option, value, problem, f"{field}.{name}")
            if info.packs and isinstance(options[option], str | list):
                raise InputError(f"{field}.{name}", "must be one number in a group")
    return Group(match=group.match, lr_scale=group.lr_scale, **options)


def has_option(name: str, info: OptimizerInfo) -> bool:
    return info.open_ended or bool(option_named("beta1" if key_of(name) == "betas" and info.packs else name, info))


def search_target(key: str, label: str, info: OptimizerInfo) -> str | None:
    """The option that a key of the search space tunes in this method. `adam.eps` is for the label `adam` alone."""
    scope, _, name = key.strip().rpartition(".")
    if scope.lower() not in ("", "optimizer", label.lower()):
        return None
    return "lr" if name.lower() == "lr" else option_named(name, info)


def _defaults(info: OptimizerInfo, problem: Problem) -> Options:
    if not info.packs:
        return {}  # A torch.optim class keeps its own, some of which JSON cannot hold.
    return info.options | (
        {"delta": "auto"} if info.reference == "kate" and definition_of(problem.task.model).is_linear else {}
    )


def _own_options(given: MethodSpec, info: OptimizerInfo, field: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, value in _with_betas_apart(given.model_extra or {}, info, field):
        option = option_named(name, info) or (name if info.open_ended else None)
        if option is None:
            known = [*MethodSpec.model_fields, *info.options]
            raise InputError(field, f"{info.name}: {unknown('option', name, known)}")
        if option in options:
            raise InputError(field, f"{option} is given twice")
        options[option] = value
    return options


def _with_betas_apart(options: dict[str, Any], info: OptimizerInfo, field: str) -> Iterator[tuple[str, Any]]:
    for name, value in options.items():
        if key_of(name) != "betas" or "beta1" not in info.options:
            yield name, value
        elif isinstance(value, list) and len(value) == 2:
            yield from zip(("beta1", "beta2"), value, strict=True)
        else:
            raise InputError(f"{field}.betas", "must be a list of two numbers")


def _checked(info: OptimizerInfo, name: str, value: Any, problem: Problem, field: str) -> Any:
    value = [as_number(each) for each in value] if isinstance(value, list) else as_number(value)
    items = value if isinstance(value, list) else [value]
    if any(isinstance(each, float) and not math.isfinite(each) for each in items):
        raise InputError(field, "must be finite")
    if not info.packs:
        return value
    if info.reference == "kate" and name in ("eta", "delta"):
        if word(value) == "auto":
            if name == "delta" and not definition_of(problem.task.model).is_linear:
                raise InputError(field, "`auto` is defined for linear models only; give a number, such as 1e-4")
            return "auto"
        if isinstance(value, list):
            _check_one_for_each_column(name, value, problem, field)
    elif isinstance(value, list):
        raise InputError(field, f"takes one value; to try several, write `grid: {{optimizer.{name}: [...]}}`")
    if rule := RULES.get(info.reference):
        try:
            for each in items:
                rule.check_option(name, each)
        except ValueError as error:
            raise InputError(field, str(error).removeprefix(name).strip()) from None
    return float(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _check_one_for_each_column(name: str, values: list[Any], problem: Problem, field: str) -> None:
    task = problem.task
    columns = problem.extent.weights // (len(task.classes) if len(task.classes) > 2 else 1)
    if not definition_of(task.model).is_linear or task.categorical or len(values) != columns:
        raise InputError(
            field,
            "a list gives one value for each column of a linear model on numeric data, with the intercept last; "
            f"to try several values, write `grid: {{optimizer.{name}: [...]}}`",
        )


def _space(spec: Spec, label: str, info: OptimizerInfo, problem: Problem, fixed: set[str]) -> dict[str, Dimension]:
    space: dict[str, Dimension] = {}
    given = spec.search.space if spec.search else {}
    for key in sorted(given, key=lambda key: "." in key):  # So that a key for one label wins.
        option, dimension, field = search_target(key, label, info), given[key], f"search.space.{key}"
        if option is None or option in fixed:
            continue
        if option == "lr":
            if not isinstance(dimension, SearchRange) or dimension.min <= 0:
                raise InputError(field, "must be a range of positive numbers, such as {min: 1e-5, max: 1}")
            space[option] = dimension.model_copy(update={"log": dimension.log is not False})
        elif isinstance(dimension, SearchRange):
            for end in (dimension.min, dimension.max):
                _checked(info, option, end, problem, field)
            space[option] = dimension
        else:
            space[option] = [_checked(info, option, choice, problem, field) for choice in dimension]
    return space
