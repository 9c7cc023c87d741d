"""A rule with some options fixed, and what tracing it then shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..definition import STEP_INPUTS, Rule
from .kernel import Kernel
from .values import FLOAT


@dataclass(frozen=True, eq=False)
class Variant:
    rule: Rule
    constants: Mapping[str, float | bool]
    state: tuple[str, ...]
    """The state that is ever read. SGD without momentum has none."""
    lazy: bool
    """Whether a zero gradient changes nothing, so that such coordinates can be skipped."""

    def apply(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The new `w` and state."""
        results = self.rule.apply({**values, **self.constants})
        return {name: results[name] for name in ("w", *self.state)}

    def decayed_gradient(self, values: Mapping[str, Any]) -> Any:
        return self.rule.decayed_gradient({**values, **self.constants})


def variant_of(rule: Rule, constants: Mapping[str, float | bool]) -> Variant:
    return _trace(rule, tuple(constants.items()))


@lru_cache(maxsize=256)
def _trace(rule: Rule, fixed: tuple[tuple[str, float | bool], ...]) -> Variant:
    constants, kernel = dict(fixed), Kernel()
    names = ("w", "g", *rule.state, *STEP_INPUTS, *rule.defaults)
    unknowns = {name: kernel.array(name, FLOAT)[0] for name in names}
    results = rule.apply(unknowns | constants)
    # State may also be read by being handed on under another name.
    handed_on = {id(value) for name, value in results.items() if value is not unknowns[name]}
    state = tuple(name for name in rule.state if unknowns[name].used or id(unknowns[name]) in handed_on)
    try:
        at_rest = rule.apply(unknowns | constants | {"g": 0.0})
        lazy = all(at_rest[name] is unknowns[name] for name in ("w", *state))
    except ZeroDivisionError:
        lazy = False
    return Variant(rule, constants, state, lazy)
