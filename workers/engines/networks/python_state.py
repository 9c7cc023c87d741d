"""What a model keeps outside its weights and buffers, such as a count of its calls."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from torch import Tensor, nn

from .learner import Learner

_PLAIN = (bool, int, float, str)


def attributes(learner: Learner) -> dict[tuple[str, str], Any]:
    """Its modules' plain values and loose tensors, which a checkpoint keeps."""
    return {
        (path, name): value
        for path, module in learner.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, (*_PLAIN, Tensor)) and name != "training" and not getattr(value, "grad_fn", None)
    }


def restore_attributes(learner: Learner, saved: dict[tuple[str, str], Any]) -> None:
    for (path, name), value in saved.items():
        vars(learner.get_submodule(path))[name] = value


def in_reach(learner: Learner) -> dict[str, Any]:
    """Whatever its code could count in: attributes of its modules and their classes, closures and globals."""
    return dict(_in_reach(learner))


def _in_reach(learner: Learner) -> Iterator[tuple[str, Any]]:
    code: list[Any] = [learner.loss, *{type(module).forward for module in learner.modules()}]
    holders: list[tuple[str, Any]] = [(path or "model", vars(module)) for path, module in learner.named_modules()]
    holders += [(kind.__name__, vars(kind)) for kind in {type(module) for module in learner.modules()}]
    for function in code:
        with suppress(TypeError, ValueError):
            if not function.__module__.startswith(("torch.", "transformers.")):
                seen = inspect.getclosurevars(function)
                holders += [(function.__qualname__, seen.nonlocals), (function.__module__, seen.globals)]
    holders += [("loss", getattr(learner.loss, "__dict__", {}))]
    for path, values in holders:
        for name, value in values.items():
            if not name.startswith("__") and name != "training":
                yield f"{path}.{name}".removeprefix("model."), _summary(value)


def _summary(value: Any, depth: int = 0) -> Any:
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, Tensor):
        return id(value)  # A graph would go on using the one that it was captured with.
    if isinstance(value, list | dict | set) and depth < 2:
        items = list(value.values() if isinstance(value, dict) else value)
        return len(items), [_summary(each, depth + 1) for each in items[:8] if not isinstance(each, nn.Module)]
    return None
