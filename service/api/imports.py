"""Routes that take tables of runs which were trained elsewhere."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from ...sweeps.importing.request import ImportRequest, PastColumns
from ...sweeps.spec.fields import Name
from ..schemas import Sweep
from ..sweeps import imports, views
from .access import Service, User
from .data import FILE_BODY, received

router = APIRouter(prefix="/sweeps/import", tags=["Sweeps"])


@router.post("", status_code=201, openapi_extra=FILE_BODY)
async def import_runs(
    context: Service, user: User, request: Request, given: Annotated[ImportRequest, Query()]
) -> Sweep:
    """Make a finished sweep of the table that is the request's body, with one row for each run."""
    async with received(context, request) as (path, _):
        sweep_id = await run_in_threadpool(imports.import_file, context, path, given, user.name)
    return await run_in_threadpool(views.sweep, context, sweep_id)


@router.post("/columns", openapi_extra=FILE_BODY)
async def list_columns(context: Service, request: Request, filename: Name = "upload") -> PastColumns:
    """The columns of the table that is the request's body. Nothing is stored."""
    async with received(context, request) as (path, _):
        return await run_in_threadpool(imports.columns_of, context, path, filename)
