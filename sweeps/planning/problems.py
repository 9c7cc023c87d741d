"""Resolves a task, at one point of the grid, into a problem."""

import math
from collections import Counter
from itertools import pairwise
from typing import Any

from ..datasets import Dataset
from ..errors import InputError, listing
from ..plan import Extent, Options, Problem, ResolvedTask, Setting
from ..spec.sweep import Spec
from ..spec.task import MODELS, TaskSettings, TaskSpec, kind_of
from .catalog import Catalog
from .layout import Layout, choose_layout

MAX_WEIGHTS = 2 * 10**9
MAX_STEPS = 10**9


def resolve_setting(spec: Spec, axes: Options, catalog: Catalog) -> tuple[Setting, dict[str, bool]]:
    """The setting, and the metrics that its runs record."""
    given = spec.task.model_copy(update={"model": _built_in_spelling(spec.task.model)})
    settings = {name: getattr(given, name) for name in TaskSettings.model_fields}
    datasets: list[Dataset] = []
    notes: list[str] = []
    if given.model not in MODELS:
        plugin = catalog.plugin_task(given.model, given.options, "task.model")
        _check_keys(given)
        task = ResolvedTask.model_validate(settings | {"model": plugin.reference})
        extent, metrics = plugin.extent, plugin.metrics
        summary = f"{given.model}: {extent.weights:,} weights, {_rows(extent)}"
    elif given.model == "quadratic":
        _check_keys(given)
        if given.mu > given.L:
            raise InputError("task.mu", f"must not be above L ({given.L:g})")
        task, metrics = ResolvedTask(**settings), {"train_loss": False}
        extent = Extent(rows=1, validation_rows=0, weights=given.dimension, row_cost=given.dimension)
        summary = f"quadratic in {given.dimension} dimensions, eigenvalues from {given.mu:g} to {given.L:g}"
    else:
        _check_keys(given)
        task, extent, layout, datasets = _with_data(given, settings, catalog)
        metrics = _metrics(task, extent)
        predicts = f"{len(task.classes)} classes ({listing(task.classes, 4)})" if task.classes else "a number"
        inputs = _inputs(task, layout)
        summary = f"{task.model} on {datasets[0].name}: {_rows(extent)}; {inputs}; target {task.target!r}, {predicts}"
        notes = [note for dataset in datasets for note in _notes(dataset, layout)]
    problem = _problem(spec, task, extent)
    references = [dataset.reference for dataset in datasets if dataset.format != "generated"]
    return Setting(problem=problem, axes=axes, data=references, summary=summary, notes=notes), metrics


def _built_in_spelling(model: str) -> str:
    return model.lower() if model.lower() in MODELS else model


def _check_keys(task: TaskSpec) -> None:
    for key in task.model_dump(exclude_defaults=True).keys() - {"model", *kind_of(task.model).keys}:
        users = listing(name for name, kind in MODELS.items() if key in kind.keys) or "plug-in tasks"
        raise InputError(f"task.{key}", f"does not apply to {task.model}; it is for {users}")


def _with_data(
    given: TaskSpec, settings: dict[str, Any], catalog: Catalog
) -> tuple[ResolvedTask, Extent, Layout, list[Dataset]]:
    if not given.data:
        raise InputError("task.data", f"is required for {given.model}")
    source = catalog.data(given.data, "task.data")
    train, validation, share = source.train, source.validation, source.default_share
    if isinstance(given.validation, str):
        validation, share = catalog.data(given.validation, "task.validation").train, 0.0
    elif given.validation is not None:
        validation, share = None, given.validation
    if given.label_after_scaling and train.hash != "synthetic":
        raise InputError("task.label_after_scaling", "applies only to `data: synthetic`")
    layout = choose_layout(given, kind_of(given.model), train, validation)
    if given.model == "bert":
        settings = settings | {"pretrained": catalog.encoder(given.pretrained, "task.pretrained")}
    task = ResolvedTask(
        **settings,
        data=train.table,
        validation_data=validation.table if validation else None,
        validation_share=share,
        target=layout.target.name,
        classes=layout.classes,
        features=[column.name for column in layout.features],
        categorical=list(layout.categorical),
    )
    rows = train.rows - layout.target.missing
    held_out = held_out_rows(rows, share)
    if held_out >= rows:
        raise InputError("task.validation", f"leaves none of the {rows} rows for training")
    validation_rows = validation.rows - validation.column(layout.target.name, "").missing if validation else held_out
    weights, row_cost = _cost(task, layout, train.rows)
    if weights > MAX_WEIGHTS:
        raise InputError("task", f"the model would have {weights:,} weights; the limit is {MAX_WEIGHTS:,}")
    extent = Extent(
        rows=min(rows - held_out, given.train_rows or rows),
        validation_rows=min(validation_rows, given.validation_rows or validation_rows),
        weights=weights,
        row_cost=row_cost,
        packable=task.model not in ("resnet18", "bert"),
    )
    return task, extent, layout, [train, validation] if validation else [train]


def held_out_rows(rows: int, share: float) -> int:
    return max(1, round(rows * share)) if share else 0


def _cost(task: ResolvedTask, layout: Layout, rows: int) -> tuple[int, int]:
    """Weights, and multiplications for a row. For large networks the order of magnitude is enough."""
    outputs = max(1, len(task.classes))
    if task.kind.linear:
        outputs = 1 if outputs == 2 else outputs
        nonzeros = layout.features[0].nonzeros
        return (layout.width + task.intercept) * outputs, (1 + nonzeros // rows if nonzeros else layout.width) * outputs
    if task.model == "mlp":
        weights = sum(before * after for before, after in pairwise([layout.width, *task.hidden, outputs]))
        return weights, weights
    if task.model == "cnn":
        side = min(layout.features[0].shape[:2])
        if side >> len(task.channels) == 0:
            raise InputError("task.channels", f"{len(task.channels)} blocks would pool {side} pixels away to nothing")
        layers = [9 * before * after for before, after in pairwise([3, *task.channels])]
        return sum(layers), sum(each * max(1, side * side >> 2 * depth) for depth, each in enumerate(layers))
    return (11 * 10**6, 6 * 10**8) if task.model == "resnet18" else (10**8, 3 * 10**9)


def _metrics(task: ResolvedTask, extent: Extent) -> dict[str, bool]:
    splits = ["train", "val"] if extent.validation_rows else ["train"]
    names = {"loss": False, "accuracy": True} if task.classes else {"loss": False}
    metrics = {f"{split}_{name}": higher for split in splits for name, higher in names.items()}
    return metrics | ({"train_gradient_norm": False} if task.gradient_norm else {})


def _inputs(task: ResolvedTask, layout: Layout) -> str:
    if task.kind.inputs != "numbers":
        return f"column {task.features[0]!r}"
    kinds = Counter("category" if each.name in layout.categorical else each.kind for each in layout.features)
    columns = listing(f"{count:,} {kind}" for kind, count in kinds.items())
    return f"{layout.width:,} inputs" + f" from {columns} columns" * (len(layout.features) > 1)


def _rows(extent: Extent) -> str:
    held_out = f" and {extent.validation_rows:,} validation" if extent.validation_rows else ""
    return f"{extent.rows:,} training{held_out} rows"


def _notes(dataset: Dataset, layout: Layout) -> list[str]:
    notes = list(dataset.notes)
    if unlabelled := dataset.column(layout.target.name, "").missing:
        notes.append(f"rows with no target are left out ({unlabelled:,})")
    used = {column.name for column in layout.features}
    if gaps := [column for column in dataset.columns if column.missing and column.name in used]:
        total = sum(column.missing for column in gaps)
        notes.append(f"{total:,} missing cells are filled, in {listing(repr(column.name) for column in gaps)}")
    if layout.categorical:
        notes.append(f"{listing(map(repr, layout.categorical))} encoded as categories")
    return [f"{dataset.name}: {note}" for note in notes]


def _problem(spec: Spec, task: ResolvedTask, extent: Extent) -> Problem:
    kind = task.kind
    if spec.batch_size == "full" or task.model == "quadratic":
        batch_size = extent.rows
    else:
        batch_size = spec.batch_size or min(kind.batch_size, extent.rows)
    if batch_size > extent.rows:
        raise InputError("batch_size", f"{batch_size:,} is more than the {extent.rows:,} training rows; use `full`")
    if batch_size == 1 and task.batch_norm and task.model == "mlp":
        raise InputError("batch_size", "batch_norm needs at least 2 rows in a batch")
    steps = math.ceil(spec.epochs * (extent.rows // batch_size)) if spec.epochs else spec.steps or kind.steps
    if steps > MAX_STEPS:
        raise InputError("epochs", f"makes {steps:,} steps; the limit is {MAX_STEPS:,}")
    if spec.lr_schedule.warmup_steps(steps) > steps:
        raise InputError("lr_schedule.warmup", f"is longer than the run's {steps:,} steps")
    allowed: list[Any] = ["float64"] if kind.linear else ["float32", "bfloat16"]
    if spec.precision not in (None, *allowed):
        raise InputError("precision", f"{task.model} runs in {' or '.join(allowed)}")
    return Problem(
        task=task,
        batch_size=batch_size,
        steps=steps,
        lr_schedule=spec.lr_schedule,
        precision=spec.precision or allowed[0],
        extent=extent,
    )
