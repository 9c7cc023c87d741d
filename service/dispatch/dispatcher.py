"""The dispatcher's loop. All that it remembers can be lost: the database and the checkpoints say what is left to do."""

import logging
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import select, update

from ...sweeps.errors import InputError
from ...sweeps.protocol import NodesChanged, Order, PoolEvent, PoolStopped, WorkerKind, WorkerReady, WorkerReported
from ...sweeps.results import ACTIVE_STATES
from ...sweeps.spec.sweep import Resources
from ...workers.pool.handle import Pool
from ..context import Context
from ..db.database import DATABASE_AWAY, cause_of
from ..db.models import SweepRow
from ..schemas import PoolStatus
from . import packs, rounds
from .assigning import Assigner, Assignment, Queue
from .lease import Lease, is_unheld
from .planner import Planner
from .sharing import TURN_SECONDS, Demand, why_no_node_fits
from .stalls import StallWatch, store_stall
from .supervisor import Supervisor
from .waiting import status_of

POLL_SECONDS = 0.25
TIDY_SECONDS = 2
STOP_SECONDS = 20
FAILED_STARTS_BEFORE_GIVING_UP = 3

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, context: Context, early_pool: Pool | None = None) -> None:
        self._context, self.lease, self._wake = context, Lease(context), threading.Event()
        self._supervisor = Supervisor(context.config, early_pool, self._wake.set)
        self._planner, self._stalls = Planner(context, self._wake.set), StallWatch(context.config)
        self._assigner: Assigner | None = None
        self._served: dict[str, float] = {}
        self._sweeps: dict[str, Any] = {}
        self._tidied_at = 0.0
        self._stop_by: float | None = None
        self._thread = threading.Thread(target=self._run, name="dispatcher", daemon=True)

    def start(self) -> None:
        self._context.wake_dispatcher = self._wake.set
        self.lease.start()
        self._thread.start()

    def stop(self) -> None:
        """Let workers finish their time slice and checkpoint, then stop Ray and hand over."""
        self._stop_by = time.monotonic() + STOP_SECONDS
        self._wake.set()
        self._thread.join()
        self.lease.release()

    def _run(self) -> None:
        while self._stop_by is None or (time.monotonic() < self._stop_by and self._has_work_in_hand()):
            self._wake.wait(POLL_SECONDS)
            self._wake.clear()
            try:
                self._tick()
            except DATABASE_AWAY as error:
                log.warning("The database is not usable; trying again: %s", cause_of(error))
                time.sleep(1)
            except Exception:
                log.exception("The dispatcher hit an error, and goes on")
                time.sleep(1)
        self._supervisor.close()

    def _has_work_in_hand(self) -> bool:
        return bool(self._assigner and any(assignment.packs for assignment in self._assigner.assignments.values()))

    def _tick(self) -> None:
        if not self.lease.is_held:
            self._assigner = None
            self._supervisor.close()
            return
        if not self._assigner and self._stop_by is None and (pool := self._supervisor.start()):
            self._assigner = Assigner(pool, self._context.config, self._make_order)
        events = self._supervisor.events
        while events and self._assigner:
            self._handle(self._assigner, events[0])
            events.popleft()  # Only now: a report waits here while the database is away.
        for name, outcome in self._planner.take_ended().items():
            with self._failing_only(name):
                outcome.result()
        queue = self._read_queue()
        if self._assigner:
            self._direct(self._assigner, queue)
        else:
            reason = f"Ray stopped: {self._supervisor.last_failure}"
            self.lease.status = PoolStatus(waiting=dict.fromkeys(self._sweeps, reason))
        if self._stop_by is None:
            self._advance_sweeps()
        if time.monotonic() - self._tidied_at > TIDY_SECONDS:
            packs.remove_stale_checkpoints(self._context)
            self._tidied_at = time.monotonic()

    def _handle(self, assigner: Assigner, event: PoolEvent) -> None:
        if isinstance(event, PoolStopped):
            self._assigner = None
            self._supervisor.pool_stopped(event.cause)
        elif isinstance(event, NodesChanged):
            assigner.nodes = event.nodes
        elif isinstance(event, WorkerReady):
            assigner.assignments[event.worker] = Assignment(event)
            self._supervisor.worker_started()
        elif not (assignment := assigner.assignments.get(event.worker)):
            # The late report of a worker that was killed is ignored.
            if not isinstance(event, WorkerReported) and event.cause:
                self._supervisor.worker_failed_to_start(event.cause)
        elif isinstance(event, WorkerReported):
            with self._failing_only(assignment.sweep):
                packs.store_report(self._context, assignment.sweep, event.report, assignment.worker)
            self._served[assignment.sweep] = self._served.get(assignment.sweep, 0) + event.report.seconds
            assignment.packs, assignment.takes_more = list(event.report.holding), event.report.takes_more
            assignment.is_resumable = event.report.is_resumable
            assignment.is_busy, assignment.since = False, time.monotonic()
            if event.report.spoilage:
                assigner.kill(event.worker)
        else:
            if assignment.packs:
                with self._failing_only(assignment.sweep):
                    packs.store_death(self._context, assignment.sweep, assignment.packs, event.cause or "it ended")
            del assigner.assignments[event.worker]

    def _direct(self, assigner: Assigner, queue: Queue) -> None:
        assigner.give_orders(queue)
        silent = {each.sweep for name in assigner.pool.pulse.silences if (each := assigner.assignments.get(name))}
        limits = {name: self._stall_seconds(name) for name in silent & self._sweeps.keys()}
        for stall in self._stalls.replace_stalled(assigner, queue, limits, time.monotonic()):
            with self._failing_only(stall.assignment.sweep):
                store_stall(self._context, stall)
        status = status_of(assigner, queue, limits, self._planner.under_way, self._supervisor.last_failure)
        status.can_grow = bool(self._context.config.ray_address)
        self.lease.status = status

    def _stall_seconds(self, sweep_id: str) -> float:
        plan = packs.plan_of(self._context, sweep_id, self._sweeps[sweep_id].revision)
        return (plan and plan.stall_seconds) or self._context.config.stall_seconds

    def _read_queue(self) -> Queue:
        holder = self._context.holder
        is_mine = SweepRow.holder == holder if holder else is_unheld()
        names = ("id", "state", "owner", "priority", "resources", "plugins", "revision", "open_packs")
        query = select(*(getattr(SweepRow, name) for name in names)).where(SweepRow.state.in_(ACTIVE_STATES), is_mine)
        with self._context.database.read() as session:
            self._sweeps = {row.id: row for row in session.execute(query.order_by(SweepRow.created_at))}
        served = {name: seconds for name, seconds in self._served.items() if name in self._sweeps}
        # A newcomer starts far enough behind to take a worker from a long pack at once.
        self._served = dict.fromkeys(self._sweeps, min(served.values(), default=0.0) - 2 * TURN_SECONDS) | served
        if self._stop_by is not None:
            return Queue({}, [], self._is_unended, is_stopping=True)
        demands = {name: self._demand(row) for name, row in self._sweeps.items() if row.open_packs}
        return Queue(demands, [name for name, row in self._sweeps.items() if not row.resources], self._is_unended)

    def _demand(self, row: Any) -> Demand:
        # A plug-in may read data that has changed since the last sweep, so its workers serve this one alone.
        kind = WorkerKind(Resources(**row.resources), row.plugins and f"{row.plugins} for {row.id}")
        return Demand(row.id, row.owner, row.priority, kind, row.open_packs, self._served[row.id])

    def _advance_sweeps(self) -> None:
        """After the orders, and for a short time only, so that planning keeps no worker waiting for long."""
        nodes, deadline = self._assigner.nodes if self._assigner else None, time.monotonic() + POLL_SECONDS
        for name, row in self._sweeps.items():
            with self._failing_only(name):
                if reason := self._hopeless(row):
                    self._fail(name, reason)
                elif not row.open_packs and name not in self._planner.under_way and time.monotonic() < deadline:
                    plan = packs.plan_of(self._context, name, row.revision)
                    if plan and (row.resources or nodes or not rounds.needs_nodes(plan)):
                        self._planner.advance(name, plan, nodes or [])

    def _hopeless(self, row: Any) -> str | None:
        """Why waiting will not help. A cluster can grow, and a service's operator can mend Ray."""
        if self._context.is_private and self._supervisor.failed_starts >= FAILED_STARTS_BEFORE_GIVING_UP:
            return f"Ray could not start workers: {self._supervisor.last_failure}"
        if row.open_packs and self._assigner and self._assigner.nodes and not self._context.config.ray_address:
            return why_no_node_fits(Resources(**row.resources), self._assigner.nodes)
        return None

    def _make_order(self, sweep_id: str, taken: set[int], most: int) -> Order | None:
        row, order = self._sweeps[sweep_id], None
        with self._failing_only(sweep_id):
            if plan := packs.plan_of(self._context, sweep_id, row.revision):
                order = packs.next_order(self._context, sweep_id, plan, taken, most)
            if order and row.state == "queued":
                with self._context.database.write() as session:
                    still_queued = update(SweepRow).where(SweepRow.id == sweep_id, SweepRow.state == "queued")
                    session.execute(still_queued.values(state="running"))
        return order

    def _is_unended(self, sweep_id: str) -> bool:
        with self._context.database.read() as session:
            return bool(session.scalar(select(SweepRow.id).where(SweepRow.id == sweep_id, SweepRow.ended_at.is_(None))))

    @contextmanager
    def _failing_only(self, sweep_id: str) -> Iterator[None]:
        """An error that concerns one sweep ends that sweep, and not the dispatching of all."""
        try:
            yield
        except DATABASE_AWAY:
            raise
        except InputError as error:
            self._fail(sweep_id, str(error))
        except Exception as error:
            log.exception("Sweep %s failed", sweep_id)
            self._fail(sweep_id, str(error) if isinstance(error, OSError) else traceback.format_exc())

    def _fail(self, sweep_id: str, error: str) -> None:
        with self._context.database.write() as session:
            sweep = session.get(SweepRow, sweep_id, with_for_update=True)
            if sweep and sweep.state in ACTIVE_STATES:
                rounds.end(self._context, session, sweep, error)
