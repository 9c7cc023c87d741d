"""Routes for data sets."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from ...sweeps.errors import InputError
from ...sweeps.spec.fields import ONE_LINE
from ..context import Context
from ..errors import NotFound
from ..storage import datasets, deletion
from ..storage.documents import DatasetVersion, DeletedData, NamedDataset
from ..storage.names import Naming
from ..storage.scratch import scratch
from .access import Service, User
from .bodies import limited

router = APIRouter(tags=["Data"])

FILE_BODY = {
    "requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
}


@asynccontextmanager
async def received(context: Context, request: Request) -> AsyncIterator[tuple[Path, str]]:
    """The request's body as a file, and its SHA-256."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InputError("", "send the file itself as the body, as with curl --data-binary @FILE")
    limit, digest, cleanup = context.config.max_upload_mb, hashlib.sha256(), ExitStack()
    try:
        path = cleanup.enter_context(scratch(context.blobs.folder)) / "file"
        with path.open("wb") as file:
            async for chunk in limited(request, limit << 20, f"{limit:,} MB (STEPSWEEP_MAX_UPLOAD_MB)"):
                file.write(chunk)
                digest.update(chunk)
        yield path, digest.hexdigest()
    finally:
        await run_in_threadpool(cleanup.close)  # Removing gigabytes takes long enough to hold up other requests.


@router.get("/datasets")
def list_datasets(context: Service) -> list[NamedDataset]:
    """Known data and uploads."""
    return datasets.names(context)


@router.get("/datasets/{reference}")
def show_dataset(context: Service, reference: str) -> DatasetVersion:
    """What was understood of an upload, by its name or its file's SHA-256."""
    if not (dataset := datasets.uploaded(context, reference)):
        raise NotFound(f"no data set {reference!r} has been uploaded")
    return datasets.as_version(context, dataset, None)


@router.post("/datasets", status_code=201, openapi_extra=FILE_BODY)
async def upload(
    context: Service,
    user: User,
    request: Request,
    name: str | None = None,
    filename: Annotated[str, Query(max_length=150, pattern=ONE_LINE)] = "upload",
    replace: Annotated[bool, Query(description="Change what the name means although it is not yours.")] = False,
    schedule: Annotated[
        str | None,
        Query(pattern=r"^\w+$", description="A schedule's id, or `new`: if the name is in use, a free one is chosen."),
    ] = None,
) -> DatasetVersion:
    """Store the file that is the request's body. `name`, if given, then means this version."""
    naming = None if name is None else Naming(name, user, replace, schedule)

    def refuse_early(naming: Naming) -> None:
        with context.database.read() as session:
            naming.choose(session, digest=None)

    def add(path: Path, digest: str) -> DatasetVersion:
        dataset = datasets.add_file(context, path, name or filename, digest, user.name, naming)
        return datasets.as_version(context, dataset, name and dataset.name)

    if naming:
        await run_in_threadpool(refuse_early, naming)
    async with received(context, request) as (path, digest):
        return await run_in_threadpool(add, path, digest)


@router.delete("/datasets/{reference}")
def delete_dataset(context: Service, user: User, reference: str) -> DeletedData:
    """Delete every version of a name, or the version `NAME@HASH`, unless a schedule or an unfinished sweep needs it."""
    return deletion.remove(context, user, reference)
