"""Routes for what a spec can name: optimizers, tasks and data."""

import hashlib
import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from ...optimizers import RULES
from ...sweeps.errors import InputError
from ...sweeps.fields import ONE_LINE
from ...sweeps.planning.catalog import OptimizerInfo
from ...sweeps.tasks import MODELS, PLUGIN_MODEL, TaskSpec
from .. import datasets
from ..catalog import catalog_for, torch_optimizers
from ..errors import NotFound
from ..schemas import DatasetVersion, ModelInfo, NamedDataset, Tasks
from .access import Service
from .bodies import limited

router = APIRouter(tags=["Catalog"])

_FILE = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}


@router.get("/optimizers")
def optimizers(context: Service) -> list[OptimizerInfo]:
    """Built-in rules, plug-ins and `torch.optim` classes, each with its options and their defaults."""
    with catalog_for(context) as catalog:
        plugins = [found for _, found in catalog.plugins() if isinstance(found, OptimizerInfo)]
    return [
        *(OptimizerInfo.of_rule(rule, name) for name, rule in RULES.items()),
        *plugins,
        *torch_optimizers().values(),
    ]


@router.get("/tasks")
def tasks(context: Service) -> Tasks:
    """Models with their keys and defaults, and data by name."""
    with catalog_for(context) as catalog:
        plugins = [(name, found, PLUGIN_MODEL) for name, found in catalog.plugins() if isinstance(found, str)]
    models = [
        ModelInfo(
            name=name,
            summary=summary,
            keys=list(kind.keys),
            steps=kind.steps,
            batch_size=kind.batch_size,
            seeds=kind.seeds,
        )
        for name, summary, kind in [*((name, kind.summary, kind) for name, kind in MODELS.items()), *plugins]
    ]
    return Tasks(models=models, data=datasets.names(context), keys=TaskSpec.model_json_schema()["properties"])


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
    limit, digest = context.settings.max_upload_mb, hashlib.sha256()
    with tempfile.NamedTemporaryFile(dir=context.settings.folder("uploads")) as file:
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
