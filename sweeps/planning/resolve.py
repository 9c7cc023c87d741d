"""From a spec to a plan."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from ..errors import InputError, unknown
from ..plan import AUTO_POINTS, Method, Options, Plan, Setting, Tuning
from ..spec.fields import key_of
from ..spec.sweep import Extension, MethodSpec, Spec, seeds_of, step_sizes_of
from ..spec.task import TaskSpec
from ..view import View
from .catalog import Catalog
from .methods import label_of, methods_of, option_axes, option_named, search_target
from .problems import resolve_setting

MAX_METHODS = 2000
_TASK_KEYS = {name.lower(): name for name in TaskSpec.model_fields}


def resolve(spec: Spec, catalog: Catalog, max_runs: int) -> Plan:
    _check_size(spec, max_runs)
    resolved = [resolve_setting(variant, axes, catalog) for variant, axes in _task_variants(spec)]
    settings = [setting for setting, _ in resolved]
    metrics = {name: higher for name, higher in resolved[0][1].items() if all(name in each for _, each in resolved)}
    metric = spec.metric or ("val_loss" if "val_loss" in metrics else "train_loss")
    if metric not in metrics:
        advice = "; set task.validation" if metric.startswith("val_") and "val_loss" not in metrics else ""
        raise InputError("metric", f"this task records {', '.join(metrics)}, not {metric!r}{advice}")
    methods = _methods(spec.optimizers, spec, settings, catalog, taken=set())
    _check_names_are_used(spec, catalog)
    seeds = seeds_of(spec.seeds or max(setting.problem.task.kind.seeds for setting in settings))
    task = spec.task
    plan = Plan(
        name=spec.name or " on ".join(filter(None, [task.model, (task.data or "").partition("@")[0]]))[:200],
        settings=settings,
        methods=methods,
        seeds=seeds,
        metrics=metrics,
        view=View(
            metric=metric, tolerance=spec.tolerance, target=spec.target, aggregate=spec.aggregate, within=spec.within
        ),
        tuning=Tuning(trials=spec.search.trials, seeds=seeds) if spec.search else None,
        resources=spec.resources,
        reuse=spec.reuse,
        plugins=catalog.plugin_code(),
    )
    _check_runs(plan.expected_runs, max_runs)
    return plan


def extend(spec: Spec, plan: Plan, extension: Extension, catalog: Catalog, max_runs: int) -> tuple[Spec, Plan]:
    """The spec and the plan with more in them. Earlier methods keep their places, and the data its version."""
    if not extension.given():
        raise InputError("", "give seeds, lr or optimizers to add")
    _check_size(spec.model_copy(update={"optimizers": extension.optimizers}), max_runs)
    labels = {method.label for method in plan.methods}
    methods = [*plan.methods, *_methods(extension.optimizers, spec, plan.settings, catalog, taken=labels)]
    seeds = list(dict.fromkeys([*plan.seeds, *seeds_of(extension.seeds or [])]))
    optimizers = [*spec.optimizers, *extension.optimizers]
    if extension.lr is not None:
        more, auto = step_sizes_of(extension.lr), extension.lr == "auto"
        _check_runs(len(more) * len(methods) * len(seeds), max_runs)
        methods = [
            each.model_copy(update={"step_sizes": sorted({*each.step_sizes, *more}), "auto": each.auto or auto})
            for each in methods
        ]
        by_label = {method.label: method for method in methods}.values()
        optimizers = [
            given.model_copy(update={"lr": "auto" if method.auto else method.step_sizes})
            for given, method in zip(optimizers, by_label, strict=True)
        ]
    extended = plan.model_copy(update={"methods": methods, "seeds": seeds, "plugins": catalog.plugin_code()})
    _check_runs(extended.expected_runs, max_runs)
    return spec.model_copy(update={"optimizers": optimizers, "seeds": seeds}), extended


def _check_size(spec: Spec, max_runs: int) -> None:
    """Refuse by arithmetic alone, before any axis is expanded."""
    combinations = math.prod(len(values) for values in spec.grid.values())
    if combinations * len(spec.optimizers) > MAX_METHODS:
        count = combinations * len(spec.optimizers)
        raise InputError("grid", f"with the optimizers it makes {count:,} combinations; the limit is {MAX_METHODS:,}")
    settings = combinations // math.prod(len(values) for values in option_axes(spec).values())
    seeds, runs = len(seeds_of(spec.seeds or 1)), 0
    for method in spec.optimizers:
        runs += settings * seeds * (len(step_sizes_of(spec.lr if method.lr is None else method.lr)) or AUTO_POINTS)
        _check_runs(runs, max_runs)


def _check_runs(runs: int, max_runs: int) -> None:
    if runs > max_runs:
        raise InputError("", f"the sweep has at least {runs:,} runs; the limit is {max_runs:,} (STEPSWEEP_MAX_RUNS)")


def _task_variants(spec: Spec) -> Iterator[tuple[Spec, Options]]:
    """The spec at each point of the axes that change the problem."""
    paths = [path for name in spec.grid if (path := _axis_path(name))]
    if len(set(paths)) < len(paths):
        raise InputError("grid", "an axis is given twice")
    axes = {path: values for name, values in spec.grid.items() if (path := _axis_path(name))}
    base, seen = spec.model_copy(update={"optimizers": spec.optimizers[:1], "grid": {}, "lr": 1.0}), set()
    for values in product(*axes.values()):
        document = base.given()
        for path, value in zip(axes, values, strict=True):
            parent = document
            for part in path[:-1]:
                parent = parent.setdefault(part, {})
            parent[path[-1]] = value
        try:
            variant = Spec.read(document)
        except InputError as error:
            raise InputError(f"grid.{error.mistakes[0].field}", error.mistakes[0].message) from None
        tidied = variant.model_dump(mode="json")
        point = {".".join(path): _at(tidied, path) for path in axes}
        if repr(point) in seen:
            raise InputError("grid", f"{point} is given twice")
        seen.add(repr(point))
        yield variant, point


def _at(document: Any, path: tuple[str, ...]) -> Any:
    return _at(document[path[0]], path[1:]) if path else document


def _axis_path(name: str) -> tuple[str, ...]:
    """Where an axis sits in the spec; empty for an optimizer's option."""
    part, *rest = name.strip().split(".")
    match [key_of(part), *map(key_of, rest)]:
        case ["optimizer", _]:
            return ()
        case ["batch_size"]:
            return ("batch_size",)
        case ["task", "options", _]:
            return ("task", "options", rest[1])
        case ["task", key] if key in _TASK_KEYS and key != "options":
            return ("task", _TASK_KEYS[key])
    known = ["batch_size", "optimizer.OPTION", *(f"task.{key}" for key in TaskSpec.model_fields)]
    raise InputError("grid", unknown("axis", name, known))


def _methods(
    given: list[MethodSpec], spec: Spec, settings: list[Setting], catalog: Catalog, taken: set[str]
) -> list[Method]:
    methods: list[Method] = []
    for index, method in enumerate(given):
        field = f"optimizers[{index}]"
        info = catalog.optimizer(method.name, field)
        label = label_of(method, info)
        if label.lower() in {each.lower() for each in taken}:
            raise InputError(f"{field}.label", f"two methods are called {label!r}; give one a `label` of its own")
        taken.add(label)
        methods += methods_of(method, info, spec, settings, field)
    if len({(method.label, repr(method.axes)) for method in methods}) < len(methods):
        raise InputError("grid", "a value of an optimizer's axis is given twice")
    return methods


def _check_names_are_used(spec: Spec, catalog: Catalog) -> None:
    infos = [(method, catalog.optimizer(method.name, "")) for method in spec.optimizers]
    options = [option for _, info in infos for option in info.options]
    for name in option_axes(spec):
        if not any(option_named(name, info) for _, info in infos):
            raise InputError(f"grid.optimizer.{name}", unknown("option", name, options))
    for key in spec.search.space if spec.search else ():
        if not any(search_target(key, label_of(method, info), info) for method, info in infos):
            raise InputError(f"search.space.{key}", unknown("option", key, ["lr", *options]))
