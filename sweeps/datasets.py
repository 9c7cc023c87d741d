"""What is known of a data set without loading it, and which of its columns a task uses."""

import math
import unicodedata
from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from .errors import InputError, listing, unknown
from .spec.fields import key_of
from .spec.task import ModelKind, TaskSpec

MAX_CLASSES = 1000
MAX_GUESSED_CLASSES = 20
TARGET_NAMES = ("target", "label", "labels", "class", "y")


def category_key(text: str) -> str:
    """Equal for two spellings of one category, such as `Male` and `MALE.`"""
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")


class Header:
    """Finds a column's position by its exact name, or else by any spelling of it."""

    def __init__(self, names: list[str]) -> None:
        positions = {name: at for at, name in enumerate(names)}
        self._positions = {key_of(name): positions[name] for name in reversed(names)} | positions

    def find(self, name: str) -> int | None:
        return self._positions.get(name, self._positions.get(key_of(name)))


class Column(BaseModel):
    name: str
    kind: Literal["number", "category", "text", "image", "array", "sparse", "other"]
    missing: int = 0
    distinct: int | None = None
    """None for numbers with more than `MAX_CLASSES` values."""
    values: list[str] = []
    """The distinct values in order, if they are few enough to be classes."""
    whole: bool = False
    identifier: bool = False
    """Whether it seems to number or name the rows."""
    shape: list[int] = []
    """One row's extent: (height, width, channels) for an image, the width for sparse features."""
    nonzeros: int | None = None
    doubt: str | None = None
    """Why its kind is unclear."""


class Dataset(BaseModel):
    hash: str
    """The SHA-256 of the file, or the name of generated data."""
    name: str
    format: str
    rows: int
    columns: list[Column]
    notes: list[str] = []

    @property
    def reference(self) -> str:
        """How a spec names this very version."""
        return f"{self.name[:150]}@{self.hash[:16]}"

    @property
    def evident_target(self) -> Column | None:
        named = [column for column in self.columns if column.name.lower() in TARGET_NAMES]
        return named[0] if len(named) == 1 else None

    @cached_property
    def _header(self) -> Header:
        return Header([column.name for column in self.columns])

    def column(self, name: str, field: str) -> Column:
        """By name, in any letter case, or by position."""
        if (position := self._header.find(name)) is not None:
            return self.columns[position]
        if name.removeprefix("-").isdecimal() and 1 <= abs(int(name)) <= len(self.columns):
            return self.columns[int(name) - (int(name) > 0)]
        raise InputError(field, f"{self.name}: {unknown('column', name, [column.name for column in self.columns])}")


@dataclass(frozen=True)
class DataSource:
    train: Dataset
    validation: Dataset | None = None
    default_share: float = 0.0
    """The share of rows held out unless the spec says otherwise."""


@dataclass(frozen=True)
class Layout:
    target: Column
    classes: list[str]
    """Empty for regression."""
    features: list[Column]
    categorical: dict[str, Column]
    """The features that are encoded as categories, by name."""

    @property
    def width(self) -> int:
        """The number of inputs after encoding; at most this, since categories come from the training rows."""
        return sum(
            (column.distinct or MAX_CLASSES) + bool(column.missing)
            if column.name in self.categorical
            else math.prod(column.shape)
            for column in self.features
        )


def choose_layout(task: TaskSpec, model: ModelKind, train: Dataset, validation: Dataset | None) -> Layout:
    target = train.column(task.target_column, "task.target_column") if task.target_column else train.evident_target
    if target is None:
        names = listing([repr(column.name) for column in train.columns], 16)
        raise InputError("task.target_column", f"say which column of {train.name} to predict; it has {names}")
    ignored = {target.name} | {train.column(name, "task.ignore_columns").name for name in task.ignore_columns}
    forced = {train.column(name, "task.categorical_columns").name for name in task.categorical_columns}
    features = [column for column in train.columns if column.name not in ignored]
    if model.inputs == "numbers":
        _check_numbers(features, forced, train)
    else:
        features = [_only_input(features, task.model, model, train)]
    categorical = {
        column.name: column
        for column in features
        if model.inputs == "numbers" and (column.kind == "category" or column.name in forced)
    }
    classes = _classes(task, target, train)
    if validation:
        _check_validation([target, *features], validation, categorical)
        known = set(map(category_key, classes))
        unseen = [each for each in validation.column(target.name, "").values if category_key(each) not in known]
        if classes and unseen:
            message = f"{validation.name} has labels that {train.name} lacks: {listing(map(repr, sorted(unseen)))}"
            raise InputError("task.validation", message)
    return Layout(target, classes, features, categorical)


def _check_numbers(features: list[Column], forced: set[str], data: Dataset) -> None:
    if not features:
        raise InputError("task.data", f"{data.name} has no column to learn from besides the target")
    for column in features:
        if column.name in forced:
            if column.shape or column.kind == "other" or column.distinct is None:
                raise InputError("task.categorical_columns", f"column {column.name!r} does not hold categories")
            continue
        looks = {"text": "looks like free text", "other": "holds neither numbers nor categories"}.get(column.kind)
        if cause := column.doubt or ("looks like row ids" if column.identifier else looks):
            raise InputError(
                "task.ignore_columns",
                f"column {column.name!r} of {data.name} {cause}; "
                "list it here to leave it out, or under task.categorical_columns to use its values as categories",
            )


def _only_input(features: list[Column], name: str, model: ModelKind, data: Dataset) -> Column:
    if model.inputs == "images":
        fitting = [each for each in features if len(each.shape) in (2, 3)]
    else:
        texts = [each for each in features if each.kind == "text" and not each.identifier]
        fitting = texts or [each for each in features if each.kind in ("text", "category")]
    if not fitting:
        raise InputError("task.model", f"{name} needs a column of {model.inputs}, and {data.name} has none")
    if len(fitting) > 1:
        names = listing(repr(each.name) for each in fitting)
        raise InputError("task.ignore_columns", f"{name} reads one column of {model.inputs}; keep one of {names}")
    return fitting[0]


def _classes(task: TaskSpec, target: Column, data: Dataset) -> list[str]:
    where = f"column {target.name!r} of {data.name}"
    if target.shape or target.kind == "other":
        raise InputError("task.target_column", f"{where} holds neither labels nor numbers")
    if target.distinct is not None and target.distinct < 2:
        held = f"only {target.values[0]!r}" if target.values else "nothing"
        raise InputError("task.target_column", f"{where} holds {held}, so there is nothing to learn")
    fixed = {"logistic": "classification", "linear": "regression"}.get(task.model)
    if fixed and task.objective not in (None, fixed):
        raise InputError("task.objective", f"{task.model} does {fixed}")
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
    if target.doubt:
        raise InputError("task.target_column", f"{where} {target.doubt}")
    return target.values


def _check_validation(columns: list[Column], validation: Dataset, categorical: Container[str]) -> None:
    for column in columns:
        other = validation.column(column.name, "task.validation")
        is_text = column.name in categorical or {column.kind, other.kind} <= {"category", "text"}
        if not is_text and (other.kind != column.kind or (column.kind == "array" and other.shape != column.shape)):
            raise InputError("task.validation", f"column {column.name!r} holds other things in {validation.name}")
