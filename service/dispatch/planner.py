"""Decides where a sweep's next round is planned: at once if that is quick, and else where it keeps nobody waiting."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from ...sweeps.plan import Plan
from ...sweeps.protocol import Node, Run
from ...sweeps.results import Results
from ...workers.bounded import Cap, run_bounded
from ..context import Context
from . import rounds
from .decisions import decide

MOST_RUNS_PLANNED_AT_ONCE = 2000
MOST_RUNS_PLANNED_IN_PROCESS = 20_000
MOST_THREADS = 6


class Planner:
    def __init__(self, context: Context, on_planned: Callable[[], None]) -> None:
        self._context, self._on_planned = context, on_planned
        self.under_way: dict[str, Future[None]] = {}

    def advance(self, sweep_id: str, plan: Plan, nodes: Sequence[Node]) -> None:
        """For a sweep with no open pack, and not `under_way`. One that finds no thread free is simply asked again."""
        if not plan.tuning and plan.expected_runs <= MOST_RUNS_PLANNED_AT_ONCE:
            rounds.advance(self._context, sweep_id, nodes)
            self._on_planned()
        elif len(self.under_way) < MOST_THREADS:
            outcome = self.under_way[sweep_id] = Future()
            # Not an executor's thread, for which the process would wait when it stops.
            threading.Thread(target=self._advance_apart, args=[sweep_id, nodes, outcome], daemon=True).start()

    def take_ended(self) -> dict[str, Future[None]]:
        return {name: self.under_way.pop(name) for name, outcome in list(self.under_way.items()) if outcome.done()}

    def _advance_apart(self, sweep_id: str, nodes: Sequence[Node], outcome: Future[None]) -> None:
        try:
            rounds.advance(self._context, sweep_id, nodes, self._decide_under_cap)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)
        self._on_planned()

    def _decide_under_cap(self, sweep_id: str, plan: Plan, runs: list[Run]) -> list[Run] | Results:
        if not plan.tuning and len(runs) <= MOST_RUNS_PLANNED_IN_PROCESS:
            return decide(sweep_id, plan, runs)
        config = self._context.config
        advice = (
            "the operator can raise STEPSWEEP_MAX_PLANNING_MB or _SECONDS; then retry the sweep, which kept its runs"
        )
        cap = Cap("planning its next round", config.max_planning_mb, config.max_planning_seconds, advice)
        return run_bounded(cap, decide, sweep_id, plan, runs)
