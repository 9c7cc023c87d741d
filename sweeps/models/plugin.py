from pydantic import JsonValue

from ..catalog import Catalog, shown_name
from ..problem import Problem, ResolvedTask
from .definition import Description, Model, rows_in_words
from .keys import Keys

# About a second on one core.
_AFFORDABLE = 2 * 10**10


class PluginKeys(Keys):
    options: dict[str, JsonValue] = {}
    """Keyword arguments for a plug-in task's function."""


class Plugin(Model):
    """A function that returns a `Task`."""

    name, keys = "plugin", PluginKeys

    def describe(self, name: str, keys: PluginKeys, catalog: Catalog) -> Description:
        found = catalog.plugin_task(name, keys.options, "task.model")
        endless = found.extent.epoch_rows == 0
        rows = "a stream with no known end" if endless else rows_in_words(found.extent)
        return Description(
            ResolvedTask(model=found.reference, **keys.model_dump()),
            found.extent,
            found.metrics,
            f"{shown_name(name)}: {found.extent.weights:,} weights, {rows}",
            found.notes,
            batch_size=found.batch_size,
            digest=found.digest,
        )

    def is_repeatable(self, task: ResolvedTask) -> bool:
        """What the code imports and reads cannot be seen."""
        return False

    def scored_rows(self, problem: Problem) -> int:
        """All, unless that takes over a second and a run has not even seen them all."""
        extent = problem.extent
        is_affordable = extent.rows <= max(problem.steps * problem.batch_size, _AFFORDABLE // extent.row_cost)
        return extent.rows if is_affordable else super().scored_rows(problem)


MODEL = Plugin()
