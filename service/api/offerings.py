"""Routes for what a spec can name: optimizers and tasks."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from ...optimizers import RULES
from ...sweeps.catalog import OptimizerInfo
from ...sweeps.models import MODELS, PLUGIN
from ...sweeps.spec.task import TaskSpec
from ..storage import datasets
from ..storage.documents import NamedDataset
from ..sweeps.lookup import catalog_for, torch_optimizers
from .access import Service

router = APIRouter(tags=["Catalog"])


class ModelInfo(BaseModel):
    name: str
    summary: str
    keys: list[str]
    steps: int
    batch_size: int
    seeds: int


class Tasks(BaseModel):
    models: list[ModelInfo]
    data: list[NamedDataset]
    keys: dict[str, Any]
    """The JSON Schema of each key under `task`."""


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
        plugins = [(name, found, PLUGIN) for name, found in catalog.plugins() if isinstance(found, str)]
    models = [
        ModelInfo(
            name=name,
            summary=summary,
            keys=list(model.keys.model_fields),
            steps=model.steps,
            batch_size=model.batch_size,
            seeds=model.seeds,
        )
        for name, summary, model in [*((name, model.summary, model) for name, model in MODELS.items()), *plugins]
    ]
    return Tasks(models=models, data=datasets.names(context), keys=TaskSpec.model_json_schema()["properties"])
