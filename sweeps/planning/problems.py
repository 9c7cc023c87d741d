"""Resolves a task into a setting, and a budget and a recipe into a problem on it."""

import math
from typing import Any

from ..catalog import Catalog
from ..errors import InputError
from ..models import LOOPS, MODELS, PLUGIN, definition_of
from ..models.loop import Loop
from ..plan import Setting
from ..problem import Extent, Options, Problem, Recipe
from ..spec.recipe import LrSchedule, RecipeKeys
from ..spec.sweep import Spec

MAX_STEPS = 10**9


def resolve_setting(spec: Spec, axes: Options, catalog: Catalog) -> tuple[Setting, dict[str, bool]]:
    """The setting, still with the model's default budget and recipe, and the metrics that its runs record."""
    assert spec.task, "a suite's tasks come one at a time"
    name = spec.task.model.lower() if spec.task.model.lower() in MODELS else spec.task.model
    model = MODELS.get(name) or LOOPS.get(name, PLUGIN)
    if model is PLUGIN:
        catalog.find_plugin_task(name, "task.model")
    described = model.describe(name, spec.task.keys_for(model), catalog)
    if isinstance(model, Loop):
        described = model.scored_by(described, spec.metric)
        _refuse_for_loop(model, {key: getattr(spec, key) for key in ("batch_size", "precision", "compile")})
        if spec.keep_weights:
            raise InputError("keep_weights", f"a {model.name} saves its own weights, in the `folder` that it is given")
    if spec.resources and (gpu := spec.resources.gpu) > 1 and not (isinstance(model, Loop) and gpu.is_integer()):
        raise InputError("resources.gpu", "may be above 1 only for a function or a command, and is then a whole number")
    allowed: list[Any] = ["float64"] if model.is_linear else ["float32", "bfloat16"]
    if spec.precision not in (None, *allowed):
        raise InputError("precision", f"{name} runs in {' or '.join(allowed)}")
    problem = Problem(
        task=described.task,
        batch_size=_batch_size(spec, described.extent, described.batch_size or model.batch_size),
        steps=model.steps,
        precision=spec.precision or allowed[0],
        gpu_precision=None if spec.precision else model.gpu_precision,
        extent=described.extent,
    )
    said = {field: getattr(described, field) for field in ("data", "summary", "notes", "digest")}
    return Setting(problem=problem, axes=axes, **said), described.metrics


def _refuse_for_loop(model: Loop, keys: dict[str, Any]) -> None:
    for key in (key for key, value in keys.items() if value is not None):
        raise InputError(key, f"is up to the {model.name}; pass it under `task.options`")


def _batch_size(spec: Spec, extent: Extent, default: int) -> int:
    if extent.epoch_rows == 0:
        if spec.batch_size == "full":
            raise InputError("batch_size", "cannot be `full` on a stream with no known end")
        return spec.batch_size or default
    rows = extent.epoch_rows or extent.rows
    if spec.batch_size == "full" or rows == 1:
        return rows
    if (spec.batch_size or 0) > rows:
        raise InputError("batch_size", f"{spec.batch_size:,} is more than the {rows:,} training rows; use `full`")
    return spec.batch_size or min(default, rows)


def with_recipe(problem: Problem, keys: RecipeKeys) -> Problem:
    """What `keys` leave out takes the model's default."""
    model = definition_of(problem.task.model)
    if isinstance(model, Loop):
        _refuse_for_loop(model, dict(keys))
    given = {name: value for source in (model.recipe, keys) for name, value in source if value is not None}
    steps = _steps(keys, problem) or model.steps
    schedule, at_once = given.get("lr_schedule", LrSchedule()), given.get("micro_batch_size", problem.batch_size)
    if schedule.warmup_steps(steps) > steps:
        raise InputError("lr_schedule.warmup", f"is longer than the run's {steps:,} steps")
    if schedule.warmup_steps(steps) + schedule.decay_steps(steps) > steps:
        raise InputError("lr_schedule.decay", f"with the warm-up, it is longer than the run's {steps:,} steps")
    recipe = Recipe(
        lr_schedule=schedule,
        clip_norm=given.get("clip_norm") or None,
        micro_batch_size=at_once if at_once < problem.batch_size else None,
        groups=given.get("groups", []),
    )
    problem = problem.model_copy(update={"steps": steps, **dict(recipe)})
    model.check(problem)
    return problem


def _steps(keys: RecipeKeys, problem: Problem) -> int | None:
    if not keys.epochs:
        return keys.steps
    extent = problem.extent
    if extent.epoch_rows == 0:
        raise InputError("epochs", "the stream has no known end; give `steps`, or give the stream a `__len__`")
    if (steps := math.ceil(keys.epochs * ((extent.epoch_rows or extent.rows) // problem.batch_size))) > MAX_STEPS:
        raise InputError("epochs", f"makes {steps:,} steps; the limit is {MAX_STEPS:,}")
    return steps
