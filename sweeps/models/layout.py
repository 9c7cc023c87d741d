"""Which of a data set's columns a task uses, and how."""

import json
import math
from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property

from ..datasets import MAX_CLASSES, NO_TABLE, Categories, Column, Dataset
from ..errors import InputError, listing
from .definition import Inputs
from .keys import DataKeys

MAX_GUESSED_CLASSES = 20
MOST_CAUSES_SHOWN = 8


@dataclass(frozen=True)
class Layout:
    target: Column
    classes: list[str]
    """Empty for regression."""
    features: list[Column]
    categorical: dict[str, Column]
    """The features that are encoded as categories, by name."""

    @property
    def outputs(self) -> int:
        return max(1, len(self.classes))

    @cached_property
    def width(self) -> int:
        """The number of inputs after encoding; at most this, since categories come from the training rows."""
        return sum(
            (column.distinct or MAX_CLASSES) + bool(column.missing)
            if column.name in self.categorical
            else math.prod(column.shape)
            for column in self.features
        )


def choose_layout(
    task: DataKeys, model: str, inputs: Inputs, objective: str | None, train: Dataset, others: dict[str, Dataset]
) -> Layout:
    """`objective` is the only one that the model can do. `others` are the validation and test sets, by their keys."""
    if train.format == "text":
        raise InputError("task.data", f"{train.name}: {NO_TABLE}")
    target = train.column(task.target_column, "task.target_column") if task.target_column else train.evident_target
    if target is None:
        names = listing([repr(column.name) for column in train.columns], 16)
        raise InputError("task.target_column", f"say which column of {train.name} to predict; it has {names}")
    ignored = {target.name} | {train.column(name, "task.ignore_columns").name for name in task.ignore_columns}
    forced = {train.column(name, "task.categorical_columns").name for name in task.categorical_columns}
    features = [column for column in train.columns if column.name not in ignored]
    if inputs == "numbers":
        _check_numbers(features, forced, task.ignore_columns, train)
    else:
        features = [_only_input(features, model, inputs, train)]
    categorical = {
        column.name: column
        for column in features
        if inputs == "numbers" and (column.kind == "category" or column.name in forced)
    }
    if objective and task.objective not in (None, objective):
        raise InputError("task.objective", f"{model} does {objective}")
    classes = _classes(task, objective, target, train, is_forced=target.name in forced)
    for key, other in others.items():
        _check_alike([target, *features], other, categorical, f"task.{key}")
        known = Categories(classes)
        unseen = [each for each in other.column(target.name, "").values if known.find(each) is None]
        if classes and unseen:
            message = f"{other.name} has labels that {train.name} lacks: {listing(map(repr, sorted(unseen)))}"
            raise InputError(f"task.{key}", message)
    return Layout(target, classes, features, categorical)


def _check_numbers(features: list[Column], forced: set[str], ignored: list[str], data: Dataset) -> None:
    if not features:
        raise InputError("task.data", f"{data.name} has no column to learn from besides the target")
    for column in features:
        if column.name in forced and (column.shape or column.kind == "other" or column.distinct is None):
            raise InputError("task.categorical_columns", f"column {column.name!r} does not hold categories")
    causes = {each.name: cause for each in features if each.name not in forced and (cause := _why_unusable(each))}
    if causes:
        said = [f"column {name!r} {cause}" for name, cause in causes.items()][:MOST_CAUSES_SHOWN]
        more = [f"and {len(causes) - len(said):,} more"] * (len(causes) > len(said))
        line = json.dumps([*ignored, *causes], ensure_ascii=False)
        them, their = ("them", "their") if len(causes) > 1 else ("it", "its")
        raise InputError(
            "task.ignore_columns",
            f"in {data.name}, {'; '.join(said + more)}. To leave {them} out, write `ignore_columns: {line}`; "
            f"to use {their} values as categories, list {them} under task.categorical_columns",
        )


def _why_unusable(column: Column) -> str | None:
    looks = {"text": "looks like free text", "other": "holds neither numbers nor categories"}.get(column.kind)
    return column.doubt or ("looks like row ids" if column.identifier else looks)


def _only_input(features: list[Column], name: str, inputs: Inputs, data: Dataset) -> Column:
    if inputs == "images":
        fitting = [each for each in features if len(each.shape) in (2, 3)]
    else:
        texts = [each for each in features if each.kind == "text" and not each.identifier]
        fitting = texts or [each for each in features if each.kind in ("text", "category")]
    if not fitting:
        raise InputError("task.model", f"{name} needs a column of {inputs}, and {data.name} has none")
    if len(fitting) > 1:
        names = listing(repr(each.name) for each in fitting)
        raise InputError("task.ignore_columns", f"{name} reads one column of {inputs}; keep one of {names}")
    return fitting[0]


def _classes(task: DataKeys, fixed: str | None, target: Column, data: Dataset, is_forced: bool) -> list[str]:
    where = f"column {target.name!r} of {data.name}"
    if target.shape or target.kind == "other":
        raise InputError("task.target_column", f"{where} holds neither labels nor numbers")
    if target.distinct is not None and target.distinct < 2:
        held = f"only {target.values[0]!r}" if target.values else "nothing"
        raise InputError("task.target_column", f"{where} holds {held}, so there is nothing to learn")
    few_whole = target.whole and (target.distinct or math.inf) <= MAX_GUESSED_CLASSES
    objective = fixed or task.objective or ("classification" if target.kind != "number" or few_whole else None)
    if objective is None and target.whole and target.values:
        message = f"{where} has {target.distinct} whole values; say whether this is classification or regression"
        raise InputError("task.objective", message)
    if objective != "classification":
        if target.kind != "number":
            cause = target.doubt or "holds text"
            raise InputError("task.target_column", f"{where} {cause}, and regression needs numbers")
        return []
    is_scattered = target.kind == "number" and len(target.values) > max(MAX_GUESSED_CLASSES, data.rows / 5)
    if not target.values or (is_scattered and not task.objective):
        advice = "; for amounts, use `model: linear` or `objective: regression`" if target.kind == "number" else ""
        raise InputError("task.target_column", f"{where} does not look like classes{advice}")
    if target.doubt and not is_forced:
        advice = "to use its values as they are, list it under task.categorical_columns"
        raise InputError("task.target_column", f"{where} {target.doubt}; {advice}")
    return target.values


def _check_alike(columns: list[Column], data: Dataset, categorical: Container[str], field: str) -> None:
    for column in columns:
        other = data.column(column.name, field)
        is_text = column.name in categorical or {column.kind, other.kind} <= {"category", "text"}
        if not is_text and (other.kind != column.kind or (column.kind == "array" and other.shape != column.shape)):
            raise InputError(field, f"column {column.name!r} holds other things in {data.name}")
