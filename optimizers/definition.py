"""The form in which an update rule is written."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

# What a rule computes with: a traced term, which takes the arithmetic and the functions that `rule` lists.
Operand = Any

NORM_INPUTS = ("g_norm2", "g_norm2_sum")
STEP_INPUTS = ("lr", "t", *NORM_INPUTS)


def summary_of(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0]


class Bounds(NamedTuple):
    """An option's allowed values: from `low`, up to but not including `high`."""

    low: float = 0.0
    high: float = math.inf


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    function: Callable[..., Any]
    state: tuple[str, ...]
    keywords: tuple[str, ...]
    defaults: Mapping[str, float | bool]
    bounds: Mapping[str, Bounds]

    @property
    def summary(self) -> str:
        return summary_of(self.function)

    @property
    def needs_norm(self) -> bool:
        return any(name in self.keywords for name in NORM_INPUTS)

    def check_option(self, name: str, value: Any) -> None:
        """Raise `ValueError` unless `value` is a possible setting of the option."""
        default = self.defaults[name]
        if isinstance(default, bool):
            if not isinstance(value, bool):
                raise ValueError(f"{name} must be true or false, not {value!r}")
            return
        if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
            raise ValueError(f"{name} must be a finite number, not {value!r}")
        low, high = self.bounds.get(name, Bounds(0.0 if default >= 0 else -math.inf))
        if not low <= value < high:
            below = f" and below {high:g}" if high < math.inf else ""
            raise ValueError(f"{name} must be at least {low:g}{below}, not {value!r}")

    def checked(self, options: Mapping[str, Any]) -> dict[str, Any]:
        for name, value in options.items():
            self.check_option(name, value)
        return dict(options)

    def constants(self, runs: Sequence[Mapping[str, Any]]) -> dict[str, float | bool]:
        """The options to compile in: switches, and numbers that every run leaves at zero or at the default."""
        constants = {}
        for name, default in self.defaults.items():
            values = [options[name] for options in runs]
            if all(isinstance(value, int | float) and value == values[0] for value in values) and (
                isinstance(default, bool) or values[0] in (0, default)
            ):
                constants[name] = values[0]
        return constants

    def decayed_gradient(self, values: Mapping[str, Operand]) -> Operand:
        """The gradient with weight decay added, unless the rule applies the decay itself."""
        return values["g"] if "weight_decay" in self.keywords else values["g"] + values["weight_decay"] * values["w"]

    def apply(self, values: Mapping[str, Operand]) -> dict[str, Operand]:
        """One step: from `w`, `g`, the state, the options and the step's inputs to the new `w` and state."""
        state = (values[name] for name in self.state)
        keywords = {name: values[name] for name in self.keywords}
        returned = self.function(values["w"], self.decayed_gradient(values), *state, **keywords)
        names = ("w", *self.state)
        returned = returned if isinstance(returned, tuple) else (returned,)
        if len(returned) != len(names) or any(each is None for each in returned):
            raise TypeError(f"it must return {', '.join(names)}")
        return dict(zip(names, returned, strict=True))


@overload
def rule(function: Callable[..., Any], /) -> Rule: ...
@overload
def rule(**bounds: Bounds) -> Callable[[Callable[..., Any]], Rule]: ...
def rule(function: Callable[..., Any] | None = None, /, **bounds: Bounds) -> Any:
    """Turn one coordinate's update into a rule.

    The function takes the weight, its gradient and any state (which starts at zero), and returns the new weight
    and state. Its keyword-only parameters are its options, with defaults, and any of these inputs:

    - `lr`: the step size
    - `t`: the step's number, from 1
    - `g_norm2`, `g_norm2_sum`: the whole model's squared gradient norm, and its sum over the steps so far

    It may use `+ - * / **` and `abs`; comparisons, which count as 0 or 1; `sign`, `sqrt`, `exp`, `log`, `tanh`,
    `maximum`, `minimum`, `clamp` and `where`, as torch's functions or as methods; `norm()` of one parameter; and `if`
    on options that are booleans.
    """

    def define(function: Callable[..., Any]) -> Rule:
        parameters = inspect.signature(function).parameters.values()
        positional = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]
        keywords = {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}
        if len(positional) < 2 or "lr" not in keywords:
            raise TypeError(f"a rule is written as {function.__name__}(w, g, state..., *, lr, options...)")
        defaults = {name: default for name, default in keywords.items() if name not in STEP_INPUTS}
        for name, default in defaults.items():
            if not isinstance(default, int | float):
                raise TypeError(f"the option {name} of {function.__name__} needs a number or a boolean as its default")
        defaults.setdefault("weight_decay", 0.0)
        return Rule(function.__name__, function, tuple(positional[2:]), tuple(keywords), defaults, bounds)

    return define(function) if function else define
