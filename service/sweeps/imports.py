"""Stores runs that were trained elsewhere as a finished sweep."""

import logging
import time
from collections import Counter
from pathlib import Path

from sqlalchemy import insert

from ...sweeps.analysis.figures import analyse
from ...sweeps.importing.request import ImportRequest, PastColumns
from ...workers.bounded import run_bounded
from ...workers.data.past_runs import describe_table, import_table
from ..context import Context
from ..db.models import EventRow, RunRow, SweepRow, new_id
from ..storage.parsing import reading_cap

log = logging.getLogger(__name__)


def _limits(context: Context) -> tuple[int, int]:
    return context.config.max_upload_mb << 20, context.config.max_runs


def columns_of(context: Context, path: Path, filename: str) -> PastColumns:
    return run_bounded(reading_cap(context.config, filename), describe_table, path, filename, *_limits(context))


def import_file(context: Context, path: Path, request: ImportRequest, owner: str) -> str:
    cap = reading_cap(context.config, request.filename)
    plan, runs, errors = run_bounded(cap, import_table, path, request, *_limits(context))
    results, statuses = analyse(new_id(), "finished", plan, runs, plan.view), Counter(run.status for run in runs)
    sweep = SweepRow(
        id=results.id,
        name=plan.name,
        owner=owner,
        state="finished",
        priority=0,
        spec={"import": request.model_dump(mode="json", exclude_defaults=True)},
        plan=plan.model_dump(mode="json"),
        expected_runs=len(runs),
        runs=len(runs),
        **{status: statuses[status] for status in ("finished", "diverged", "failed")},
        ended_at=time.time(),
        verdict=results.verdict,
        results=results.model_dump_json(),
    )
    rows = [run._asdict() | {"sweep_id": sweep.id, "error": error} for run, error in zip(runs, errors, strict=True)]
    with context.database.write() as session:
        session.add(sweep)
        session.flush()
        session.connection().execute(insert(RunRow), rows)
        session.add(EventRow(sweep_id=results.id, message=f"Imported by {owner} from {request.filename}."))
    log.info("Sweep %s imported by %s", results.id, owner)
    return results.id
