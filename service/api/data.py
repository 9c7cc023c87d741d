"""Routes for data sets."""

import hashlib
import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from ...sweeps.errors import InputError
from ...sweeps.spec.fields import ONE_LINE
from ..errors import NotFound
from ..storage import datasets
from ..storage.documents import DatasetVersion, NamedDataset
from .access import Service
from .bodies import limited

router = APIRouter(tags=["Data"])

_FILE = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}


@router.get("/datasets")
def list_datasets(context: Service) -> list[NamedDataset]:
    """Known and uploaded names."""
    return datasets.names(context)


@router.get("/datasets/{reference}")
def show_dataset(context: Service, reference: str) -> DatasetVersion:
    """What was understood of an upload, by its name or its file's SHA-256."""
    if not (dataset := datasets.uploaded(context, reference)):
        raise NotFound(f"no data set {reference!r} has been uploaded")
    return datasets.as_version(dataset, None)


@router.post("/datasets", status_code=201, openapi_extra=_FILE)
async def upload(
    context: Service,
    request: Request,
    name: str | None = None,
    filename: Annotated[str, Query(max_length=150, pattern=ONE_LINE)] = "upload",
) -> DatasetVersion:
    """Store the file that is the request's body. `name`, if given, then means this version."""
    if name is not None:
        datasets.check_name(name)
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InputError("", "send the file itself as the body, as with curl --data-binary @FILE")
    limit, digest = context.config.max_upload_mb, hashlib.sha256()
    with tempfile.NamedTemporaryFile(dir=context.config.folder("uploads")) as file:
        async for chunk in limited(request, limit << 20, f"{limit:,} MB (STEPSWEEP_MAX_UPLOAD_MB)"):
            file.write(chunk)
            digest.update(chunk)
        file.flush()
        dataset = await run_in_threadpool(
            datasets.add_file, context, Path(file.name), name or filename, digest.hexdigest()
        )
    if name:
        await run_in_threadpool(datasets.set_name, context, name, dataset)
    return datasets.as_version(dataset, name)
