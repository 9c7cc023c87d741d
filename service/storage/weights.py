"""The weights of each method's best run so far. They lie in the database, so backups and deletions cover them."""

import math
from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from ...sweeps.errors import InputError, listing, unknown
from ...sweeps.plan import Plan
from ...sweeps.protocol import WantedWeights
from ..db.models import RunRow, SweepRow, WeightsRow
from ..errors import Conflict, NotFound
from .blobs import PIECE_BYTES

# A gigabyte, which passes through the memory of the worker, of Ray and of the service.
MAX_WEIGHTS = 250_000_000


def keeping(plan: Plan) -> Plan:
    """No run is reused, since it would come without its weights."""
    if (most := max(setting.problem.extent.weights for setting in plan.settings)) > MAX_WEIGHTS:
        raise InputError("keep_weights", f"the model has {most:,} weights; at most {MAX_WEIGHTS:,} can be kept")
    return plan.model_copy(update={"keeps_weights": True, "reuse": False})


def _holder(session: Session, sweep_id: str, method: int) -> RunRow | None:
    held = select(WeightsRow.run_id).where(WeightsRow.sweep_id == sweep_id, WeightsRow.method == method).limit(1)
    return session.scalar(select(RunRow).where(RunRow.id == held.scalar_subquery()))


def _criterion(plan: Plan, method: int) -> WantedWeights:
    metric = str(plan.settings[plan.methods[method].setting].view.get("metric", plan.view.metric))
    return WantedWeights(method, metric, -1.0 if plan.metrics[metric] else 1.0)


def _rank(run: RunRow, wanted: WantedWeights) -> tuple[float, float, int]:
    """Ties are broken so that the order in which runs end does not matter."""
    return wanted.score_of((run.measures or {}).get("final", {})), run.lr, run.seed


def wanted_of(session: Session, sweep_id: str, plan: Plan, runs: Sequence[Any]) -> list[WantedWeights | None]:
    """For each run. A search's trials are no part of the curve, and its best is trained again there."""
    if not plan.keeps_weights:
        return []
    by_method = {}
    for method in {run.method for run in runs if run.stage == "curve"}:
        wanted, holder = _criterion(plan, method), _holder(session, sweep_id, method)
        by_method[method] = wanted._replace(to_reach=_rank(holder, wanted)[0] if holder else math.inf)
    return [by_method.get(run.method) if run.stage == "curve" else None for run in runs]


def keep_if_best(session: Session, sweep: SweepRow, run_id: int, content: bytes) -> None:
    run = session.get_one(RunRow, run_id, populate_existing=True)
    wanted, holder = _criterion(Plan.model_validate(sweep.plan), run.method), _holder(session, sweep.id, run.method)
    if holder and _rank(holder, wanted) <= _rank(run, wanted):
        return
    session.execute(delete(WeightsRow).where(WeightsRow.sweep_id == sweep.id, WeightsRow.method == run.method))
    for piece, start in enumerate(range(0, len(content), PIECE_BYTES)):
        row = {"sweep_id": sweep.id, "method": run.method, "piece": piece, "run_id": run_id}
        session.execute(insert(WeightsRow).values(**row, content=content[start : start + PIECE_BYTES]))


def kept(session: Session, sweep: SweepRow, label: str) -> tuple[RunRow, bytes]:
    """The run, and its weights as an `.npz` file."""
    plan = Plan.model_validate(sweep.plan)
    if not plan.keeps_weights:
        raise Conflict("this sweep kept no weights; run it with `keep_weights: best`")
    method = _method_called(label, plan)
    own = (WeightsRow.sweep_id == sweep.id, WeightsRow.method == method)
    # In one statement, since a better run may take this one's place at any time.
    pieces = session.execute(select(WeightsRow.run_id, WeightsRow.content).where(*own).order_by(WeightsRow.piece)).all()
    if not pieces:
        raise NotFound(f"no run of {plan.methods[method].title} has finished")
    return session.get_one(RunRow, pieces[0].run_id), b"".join(piece.content for piece in pieces)


def _method_called(label: str, plan: Plan) -> int:
    found = [at for at, each in enumerate(plan.methods) if label.lower() in (each.label.lower(), each.title.lower())]
    if not found:
        raise InputError("label", unknown("method", label, [each.title for each in plan.methods]))
    if len(found) > 1:
        titles = listing(repr(plan.methods[at].title) for at in found)
        raise InputError("label", f"{label} has weights at each point of the grid; name one of {titles}")
    return found[0]
