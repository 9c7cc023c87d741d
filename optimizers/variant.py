"""A rule with some options fixed, and what tracing it then shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from .definition import STEP_INPUTS, Rule
from .terms import WHAT_A_RULE_MAY_USE, Formula, Term, in_order


@dataclass(frozen=True, eq=False)
class Variant:
    rule: Rule
    constants: Mapping[str, float | bool]
    state: tuple[str, ...]
    """The state that is ever read. SGD without momentum has none."""
    step: Formula
    """Gives the new `w` and state."""
    gradient: Formula
    """Gives `g` with its weight decay, whose squares add up to `g_norm2`."""
    norms: Mapping[str, Formula]
    """Each gives `x`, whose norm over one parameter is an input, by this name, of later ones and of the step."""
    lazy: bool
    """Whether a zero gradient changes nothing, so that such coordinates can be skipped."""


def variant_of(rule: Rule, constants: Mapping[str, float | bool]) -> Variant:
    return _trace(rule, tuple(constants.items()))


@lru_cache(maxsize=256)
def _trace(rule: Rule, fixed: tuple[tuple[str, float | bool], ...]) -> Variant:
    inputs = {name: Term("input", label=name) for name in ("w", "g", *rule.state, *STEP_INPUTS, *rule.defaults)}
    values = inputs | {name: value if isinstance(value, bool) else Term.of(value) for name, value in fixed}
    results = _apply(rule, values)
    state = _state_that_is_read(rule, results)
    results = {name: results[name] for name in ("w", *state)}
    norms = [term for term in in_order(results.values()) if term.operation == "norm"]
    for number, norm in enumerate(norms):
        norm.label = f"norm {number}"
    at_rest = _apply(rule, values | {"g": Term.of(0)})
    return Variant(
        rule,
        dict(fixed),
        state,
        Formula(results),
        Formula({"g": rule.decayed_gradient(values)}),
        {norm.label: Formula({"x": norm.operands[0]}) for norm in norms},
        lazy=not norms and all(at_rest[name] is inputs[name] for name in results),
    )


def _apply(rule: Rule, values: Mapping[str, Term | bool]) -> dict[str, Term]:
    try:
        return {name: Term.of(value) for name, value in rule.apply(values).items()}
    except (TypeError, AttributeError) as error:
        cause = str(error).replace("'Term' object has no attribute", "it uses").replace("Term", "value")
        raise TypeError(f"{rule.name} cannot be a rule: {cause}. {WHAT_A_RULE_MAY_USE}.").with_traceback(
            error.__traceback__
        ) from None


def _state_that_is_read(rule: Rule, results: Mapping[str, Term]) -> tuple[str, ...]:
    """What the weight depends on, in this step or a later one."""
    needed = ["w"]
    for name in needed:
        read = {term.label for term in in_order([results[name]]) if term.operation == "input"}
        needed += [each for each in rule.state if each in read and each not in needed]
    return tuple(name for name in rule.state if name in needed)
