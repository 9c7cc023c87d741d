"""A grid's axes. Those of the task and the batch size make settings; those of the recipe apply to each method."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from itertools import product
from typing import Any, TypeVar

from ..errors import InputError, unknown
from ..problem import Options
from ..spec.fields import Document, key_of
from ..spec.recipe import LrSchedule, RecipeKeys
from ..spec.sweep import MethodSpec, Spec
from ..spec.task import TaskSpec

BUDGET_KEYS = ("steps", "epochs")
_TASK_KEYS = {name.lower(): name for name in TaskSpec.model_fields}

Path = tuple[str, ...]
Varied = TypeVar("Varied", bound=Document)


def option_axes(spec: Spec) -> dict[str, list[Any]]:
    return {path[1]: values for path, values in _axes(spec).items() if path[0] == "optimizer"}


def task_variants(spec: Spec) -> Iterator[tuple[Spec, Options]]:
    """The spec at each point of the axes that change the task or the batch size."""
    axes = {path: values for path, values in _axes(spec).items() if path[0] in ("task", "batch_size")}
    base = spec.model_copy(update={"optimizers": spec.optimizers[:1], "grid": {}, "lr": 1.0})
    return _variants(Spec, base.given(), axes)


def recipe_variants(spec: Spec, method: MethodSpec, default: RecipeKeys) -> Iterator[tuple[RecipeKeys, Options]]:
    """The method's recipe at each point of the recipe's axes. Its own keys win over the sweep's and over an axis."""
    own, shared = _recipe_keys(method), _recipe_keys(spec)
    fixed = {*own, *(BUDGET_KEYS if own.keys() & BUDGET_KEYS else ())}
    axes = {path: each for path, each in _axes(spec).items() if path[0] in RecipeKeys.model_fields.keys() - fixed}
    if fixed.union(path[0] for path in axes) & {*BUDGET_KEYS}:
        shared = {name: value for name, value in shared.items() if name not in BUDGET_KEYS}
    return _variants(RecipeKeys, default.given() | shared | own, axes)


def _recipe_keys(document: RecipeKeys) -> dict[str, Any]:
    return document.model_dump(mode="json", exclude_unset=True, include=set(RecipeKeys.model_fields))


def _variants(
    kind: type[Varied], base: dict[str, Any], axes: Mapping[Path, list[Any]]
) -> Iterator[tuple[Varied, Options]]:
    seen = set()
    for values in product(*axes.values()):
        document = deepcopy(base)
        # A whole schedule goes in before any one key of it.
        for path, value in sorted(zip(axes, values, strict=True), key=lambda pair: len(pair[0])):
            parent = document
            for part in path[:-1]:
                held = parent.get(part)
                parent[part] = parent = {"kind": held} if isinstance(held, str) else dict(held or {})
            parent[path[-1]] = value
        try:
            variant = kind.read(document)
        except InputError as error:
            raise InputError(f"grid.{error.mistakes[0].field}".rstrip("."), error.mistakes[0].message) from None
        point = {".".join(path): _value_on_axis(variant, path, axes) for path in axes}
        if repr(point) in seen:
            raise InputError("grid", f"{point} is given twice")
        seen.add(repr(point))
        yield variant, point


def _value_on_axis(document: Any, path: Path, axes: Mapping[Path, list[Any]]) -> Any:
    value = document.given()
    for part in path:
        value = value.get(part) if isinstance(value, dict) else None
    if value is None and path[0] == "task":
        return getattr(document.task, path[1]) if len(path) == 2 else None
    if path == ("lr_schedule",) and value:
        rest = {key: each for key, each in value.items() if (*path, key) not in axes}
        return rest["kind"] if list(rest) == ["kind"] else rest
    return value


def _axes(spec: Spec) -> dict[Path, list[Any]]:
    axes = {_path(name): values for name, values in spec.grid.items()}
    if len(axes) < len(spec.grid):
        raise InputError("grid", "an axis is given twice")
    return axes


def _path(name: str) -> Path:
    """Where an axis sits in the spec."""
    part, *rest = name.strip().split(".")
    match [key_of(part), *map(key_of, rest)]:
        case ["optimizer", _]:
            return ("optimizer", rest[0])
        case [key] if key == "batch_size" or key in RecipeKeys.model_fields:
            return (key,)
        case ["lr_schedule", key] if key in LrSchedule.model_fields:
            return ("lr_schedule", key)
        case ["task", "options", _]:
            return ("task", "options", rest[1])
        case ["task", key] if key in _TASK_KEYS and key != "options":
            return ("task", _TASK_KEYS[key])
    schedule, task = (
        (f"lr_schedule.{key}" for key in LrSchedule.model_fields),
        (f"task.{key}" for key in _TASK_KEYS.values()),
    )
    raise InputError(
        "grid", unknown("axis", name, ["batch_size", *RecipeKeys.model_fields, "optimizer.OPTION", *task, *schedule])
    )
