"""Resolves an optimizer's options, axes and search space into methods."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from ...optimizers import RULES
from ..errors import InputError, unknown
from ..plan import Method, Options, Problem, Setting
from ..spec.fields import as_number, key_of, word
from ..spec.sweep import Dimension, MethodSpec, SearchRange, Spec, step_sizes_of
from .catalog import OptimizerInfo


def label_of(method: MethodSpec, info: OptimizerInfo) -> str:
    return method.label or info.name


def option_axes(spec: Spec) -> dict[str, list[Any]]:
    axes = {name.strip().partition("."): values for name, values in spec.grid.items()}
    return {option: values for (part, _, option), values in axes.items() if part.lower() == "optimizer"}


def option_named(name: str, info: OptimizerInfo) -> str | None:
    return next((option for option in info.options if key_of(option) == key_of(name)), None)


def methods_of(
    given: MethodSpec, info: OptimizerInfo, spec: Spec, settings: list[Setting], field: str
) -> Iterator[Method]:
    """One method for each setting and each combination of the option axes that this optimizer has."""
    own, label = _own_options(given, info, field), label_of(given, info)
    axes = {
        option: values
        for name, values in option_axes(spec).items()
        if (option := option_named(name, info)) and option not in own
    }
    lr = spec.lr if given.lr is None else given.lr
    step_sizes = step_sizes_of(lr)
    for (index, setting), values in product(enumerate(settings), product(*axes.values())):
        problem = setting.problem
        on_axes = {
            name: _checked(info, name, value, problem, f"grid.optimizer.{name}")
            for name, value in zip(axes, values, strict=True)
        }
        chosen = {name: _checked(info, name, value, problem, f"{field}.{name}") for name, value in own.items()}
        options = _defaults(info, problem) | on_axes | chosen
        yield Method(
            label=label,
            optimizer=info.reference,
            packs=info.packs,
            options=options,
            axes=setting.axes | {f"optimizer.{name}": value for name, value in on_axes.items()},
            setting=index,
            step_sizes=step_sizes,
            auto=lr == "auto",
            space=_space(spec, label, info, problem, fixed={*own, *axes}),
        )


def search_target(key: str, label: str, info: OptimizerInfo) -> str | None:
    """The option that a key of the search space tunes in this method. `adam.eps` is for the label `adam` alone."""
    scope, _, name = key.strip().rpartition(".")
    if scope.lower() not in ("", "optimizer", label.lower()):
        return None
    return "lr" if name.lower() == "lr" else option_named(name, info)


def _defaults(info: OptimizerInfo, problem: Problem) -> Options:
    if not info.packs:
        return {}  # A torch.optim class keeps its own, some of which JSON cannot hold.
    return info.options | ({"delta": "auto"} if info.reference == "kate" and problem.task.kind.linear else {})


def _own_options(given: MethodSpec, info: OptimizerInfo, field: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, value in (given.model_extra or {}).items():
        pairs = [(key, value)]
        if key_of(key) == "betas" and "beta1" in info.options:
            if not isinstance(value, list) or len(value) != 2:
                raise InputError(f"{field}.betas", "must be a list of two numbers")
            pairs = [("beta1", value[0]), ("beta2", value[1])]
        for name, each in pairs:
            option = option_named(name, info) or (name if info.open_ended else None)
            if option is None:
                raise InputError(field, f"{info.name}: {unknown('option', name, ['label', 'lr', *info.options])}")
            if option in options:
                raise InputError(field, f"{option} is given twice")
            options[option] = each
    return options


def _checked(info: OptimizerInfo, name: str, value: Any, problem: Problem, field: str) -> Any:
    value = [as_number(each) for each in value] if isinstance(value, list) else as_number(value)
    items = value if isinstance(value, list) else [value]
    if any(isinstance(each, float) and not math.isfinite(each) for each in items):
        raise InputError(field, "must be finite")
    if not info.packs:
        return value
    if info.reference == "kate" and name in ("eta", "delta"):
        if word(value) == "auto":
            if name == "delta" and not problem.task.kind.linear:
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
    if not task.kind.linear or task.categorical or len(values) != columns:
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
