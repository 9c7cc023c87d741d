from typing import Any

from ..catalog import Catalog
from ..errors import InputError
from ..problem import Extent, Problem, ResolvedTask
from .definition import Description, Model


class Imported(Model):
    """Runs that were trained elsewhere."""

    name = "imported"

    def describe(self, name: str, keys: Any, catalog: Catalog) -> Description:
        raise InputError("task.model", "imported runs were trained elsewhere, so no more can be trained here")


MODEL = Imported()


def imported_problem() -> Problem:
    extent = Extent(rows=1, validation_rows=0, weights=1, row_cost=1)
    return Problem(task=ResolvedTask(model=MODEL.name), batch_size=1, steps=1, precision="float32", extent=extent)
