"""From a spec to a plan."""

import math

from ..catalog import Catalog
from ..errors import InputError, unknown
from ..models import definition_of
from ..plan import AUTO_POINTS, EDITION, Method, Plan, Setting, Tuning
from ..problem import Options, Problem
from ..spec.fields import key_of
from ..spec.recipe import RecipeKeys
from ..spec.sweep import Extension, MethodSpec, Spec, seeds_of, step_sizes_of
from ..wording import counted
from .axes import option_axes, recipe_variants, task_variants
from .costs import settings_worth_compiling
from .loops import catalog_on
from .methods import has_option, label_of, methods_of, option_named, search_target
from .problems import resolve_setting
from .settings import SettingList
from .suites import naming_task, task_specs
from .views import Recorded, chosen_metric, scoring_of, shared_metrics

MAX_METHODS = 2000


def resolve(spec: Spec, catalog: Catalog, max_runs: int) -> Plan:
    _check_size(spec, max_runs)
    scoring = scoring_of(
        spec, [each for own, point in task_specs(spec) for each in _settings(spec, own, point, catalog)]
    )
    found = SettingList(scoring.settings, earlier=[])
    catalog = catalog_on(found.tasks, catalog)
    settings, methods = found.named(_methods(spec.optimizers, spec, found, catalog, taken=set()))
    _check_names_are_used(spec, catalog)
    notes = _options_left_out(spec, catalog)
    settings = [
        each.model_copy(update={"notes": [*each.notes, *_on_sampling(each.problem), *notes]}) for each in settings
    ]
    seeds = seeds_of(spec.seeds or max(definition_of(setting.problem.task.model).seeds for setting in settings))
    plan = Plan(
        name=spec.name
        or (spec.task.title[:200] if spec.task else f"suite of {counted(len(spec.tasks or ()), 'task')}"),
        settings=settings,
        methods=methods,
        seeds=seeds,
        metrics=scoring.metrics,
        view=scoring.view,
        tuning=Tuning(trials=spec.search.trials, seeds=seeds) if spec.search else None,
        resources=spec.resources,
        reuse=spec.reuse,
        plugins=catalog.plugin_code(),
        stall_seconds=spec.stall_seconds,
        edition=EDITION,
    )
    _check_runs(plan.expected_runs, max_runs)
    return _with_compiling(plan, spec.compile)


def _settings(spec: Spec, own: Spec, point: Options, catalog: Catalog) -> list[tuple[Setting, Recorded, str]]:
    """Of one task, whose spec is `own`: each with what it records, and the metric that it is scored by."""
    with naming_task(spec, point):
        resolved = [resolve_setting(variant, point | axes, catalog) for variant, axes in task_variants(own)]
        metric = chosen_metric(own, shared_metrics([recorded for _, recorded in resolved]))
    return [(setting, recorded, metric) for setting, recorded in resolved]


def _with_compiling(plan: Plan, wanted: bool | None) -> Plan:
    chosen = settings_worth_compiling(plan) if wanted is None else range(len(plan.settings) * wanted)
    settings = [
        each.model_copy(update={"problem": each.problem.model_copy(update={"compiles": at in chosen})})
        for at, each in enumerate(plan.settings)
    ]
    return plan.model_copy(update={"settings": settings})


def _on_sampling(problem: Problem) -> list[str]:
    rows, scored = problem.extent.rows, definition_of(problem.task.model).scored_rows(problem)
    return [f"the final training metrics are from a fixed sample of {scored:,} of the {rows:,} rows"] * (scored < rows)


def extend(spec: Spec, plan: Plan, extension: Extension, catalog: Catalog, max_runs: int) -> tuple[Spec, Plan]:
    """The spec and the plan with more in them. Earlier methods keep their places, and the data its version."""
    if plan.is_imported:
        raise InputError("", "imported runs were trained elsewhere, so no more can be trained here")
    if not extension.given():
        raise InputError("", "give seeds, lr or optimizers to add")
    _check_size(spec.model_copy(update={"optimizers": extension.optimizers}), max_runs)
    labels = {method.label for method in plan.methods}
    found = SettingList(plan.settings, earlier=plan.settings)
    catalog = catalog_on(found.tasks, catalog)
    settings, methods = found.named([*plan.methods, *_methods(extension.optimizers, spec, found, catalog, labels)])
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
    extended = plan.model_copy(
        update={"settings": settings, "methods": methods, "seeds": seeds, "plugins": catalog.plugin_code()}
    )
    _check_runs(extended.expected_runs, max_runs)
    _check_group_options(spec, extension.optimizers, catalog, with_shared=False)
    return spec.model_copy(update={"optimizers": optimizers, "seeds": seeds}), extended


def _check_size(spec: Spec, max_runs: int) -> None:
    """Refuse by arithmetic alone, before any axis is expanded."""
    tasks = len(spec.tasks or [spec.task])
    combinations = tasks * math.prod(len(values) for values in spec.grid.values())
    if combinations * len(spec.optimizers) > MAX_METHODS:
        count = combinations * len(spec.optimizers)
        raise InputError(
            "grid" if spec.grid else "tasks",
            f"with the optimizers it makes {count:,} combinations; the limit is {MAX_METHODS:,}",
        )
    settings = tasks * math.prod(
        len(values) for name, values in spec.grid.items() if key_of(name).startswith(("task.", "batch_size"))
    )
    seeds, runs = len(seeds_of(spec.seeds or 1)), 0
    for method in spec.optimizers:
        runs += settings * seeds * (len(step_sizes_of(spec.lr if method.lr is None else method.lr)) or AUTO_POINTS)
        _check_runs(runs, max_runs)


def _check_runs(runs: int, max_runs: int) -> None:
    if runs > max_runs:
        raise InputError("", f"the sweep has at least {runs:,} runs; the limit is {max_runs:,} (STEPSWEEP_MAX_RUNS)")


def _methods(
    given: list[MethodSpec], spec: Spec, settings: SettingList, catalog: Catalog, taken: set[str]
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
        raise InputError("grid", "two values of an axis come to the same")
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
    _check_group_options(spec, spec.optimizers, catalog, with_shared=True)


def _group_options(spec: Spec, method: MethodSpec) -> set[str]:
    recipes = recipe_variants(spec, method, RecipeKeys())
    return {name for keys, _ in recipes for group in keys.groups or () for name in group.options}


def _check_group_options(spec: Spec, methods: list[MethodSpec], catalog: Catalog, with_shared: bool) -> None:
    """A method must have the options of its own groups, and some method each option of the sweep's."""
    infos = [catalog.optimizer(method.name, "") for method in methods]
    for method, info in zip(methods, infos, strict=True):
        among = [info] if method.groups else infos
        for name in _group_options(spec, method) if method.groups or with_shared else ():
            if not any(has_option(name, each) for each in among):
                known = ["lr_scale", *(option for each in among for option in each.options)]
                raise InputError("groups", unknown("option", name, known))


def _options_left_out(spec: Spec, catalog: Catalog) -> list[str]:
    return [
        f"{label_of(method, info)} has no option {name}, so its groups go without"
        for method in spec.optimizers
        for info in [catalog.optimizer(method.name, "")]
        for name in sorted(_group_options(spec, method))
        if not has_option(name, info)
    ]
