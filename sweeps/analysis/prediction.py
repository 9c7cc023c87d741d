"""Each method's best step size at a size that was not swept."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InputError, listing, unknown
from ..plan import describe_value
from ..results import Results
from ..spec.fields import as_number
from ..transfers import PredictedStepSize, Prediction, Transfer, short_name
from ..wording import number
from .power_laws import step_size_at
from .sizes import is_size


def parse_point(assignments: Sequence[str]) -> dict[str, str]:
    """`["task.width=2048"]` as a mapping."""
    point: dict[str, str] = {}
    for assignment in assignments:
        axis, equals, value = assignment.partition("=")
        if not equals:
            raise InputError("at", f"write AXIS=VALUE, such as task.width=2048, not {assignment!r:.80}")
        if axis.strip() in point:
            raise InputError("at", f"{axis.strip():.80} is given twice")
        point[axis.strip()] = value.strip()
    return point


def predict(results: Results, point: Mapping[str, Any]) -> Prediction:
    """A value on an axis that is not numeric chooses among the transfers."""
    if not results.transfer:
        raise InputError(
            "", "a prediction needs several step sizes along a numeric axis, such as grid: {task.width: …}"
        )
    numeric = {axis: None for each in results.transfer for axis in each.optima[0].axes}
    named = {axis: None for each in results.transfer for axis in each.axes}
    at = {_axis_called(name, [*numeric, *named]): value for name, value in point.items()}
    if len(at) < len(point):
        raise InputError("at", "an axis is given twice")
    sizes = {axis: _size(axis, value) for axis, value in at.items() if axis in numeric}
    transfers = results.transfer
    for axis in at.keys() & named:
        transfers = _having(transfers, axis, at[axis])
    needed = dict.fromkeys(axis for each in transfers for axis in each.exponents) or numeric
    if missing := [axis for axis in needed if axis not in sizes]:
        raise InputError("at", f"give a value for {listing(missing)}")
    return Prediction(
        id=results.id, metric=results.metric, at=at | sizes, methods=[_predicted(each, sizes) for each in transfers]
    )


def _axis_called(name: str, axes: list[str]) -> str:
    matches = [name] if name in axes else [each for each in axes if name.lower() in _spellings(each)]
    if len(matches) > 1:
        raise InputError("at", f"{name!r} may mean {listing(matches)}; write it in full")
    if not matches:
        raise InputError("at", unknown("axis", name, axes))
    return matches[0]


def _spellings(axis: str) -> tuple[str, str]:
    return axis.lower(), short_name(axis).lower()


def _size(axis: str, value: Any) -> float:
    if not is_size(size := as_number(value)):
        raise InputError("at", f"{axis} must be one number above 0, not {value!r:.60}")
    return float(size)


def _having(transfers: list[Transfer], axis: str, value: Any) -> list[Transfer]:
    wanted = describe_value(as_number(value))
    known = dict.fromkeys(describe_value(each.axes[axis]) for each in transfers if axis in each.axes)
    if wanted not in known:
        raise InputError("at", unknown(f"value of {axis}", wanted, known))
    return [each for each in transfers if axis not in each.axes or describe_value(each.axes[axis]) == wanted]


def _predicted(transfer: Transfer, sizes: dict[str, float]) -> PredictedStepSize:
    name: dict[str, Any] = {"label": transfer.label, "axes": transfer.axes}
    if transfer.law is None:
        return PredictedStepSize(**name, lr=None, interval=None, beyond={}, note="; ".join(transfer.notes))
    lr, interval = step_size_at(transfer.law, sizes)
    beyond, reach = {}, []
    for axis, exponent in transfer.exponents.items():
        (low, high), size = exponent.swept, sizes[axis]
        beyond[axis] = min(max(1.0, size / high, low / size), 1e300)
        if beyond[axis] > 1:
            side = (
                f"above the largest fitted ({number(high)})" if size > high else f"below the smallest ({number(low)})"
            )
            reach.append(f"{short_name(axis)} is {number(beyond[axis], 3)}× {side}")
    unused = [axis for axis in transfer.optima[0].axes if axis in sizes and axis not in transfer.exponents]
    notes = [
        *(reach or ["among the sizes fitted"]),
        *[f"the effect of {listing(unused)} is not known"] * bool(unused),
        *["an interval needs three seeds or one more size"] * (interval is None),
    ]
    return PredictedStepSize(**name, lr=lr, interval=interval, beyond=beyond, note="; ".join(notes))
