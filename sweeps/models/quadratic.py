from ..catalog import Catalog
from ..errors import InputError
from ..problem import Extent, ResolvedTask
from ..spec.fields import Positive
from .definition import Description
from .keys import Keys, LayerSize
from .linear import LinearModel


class QuadraticKeys(Keys):
    dimension: LayerSize = 2
    """The number of eigenvalues."""
    mu: Positive = 0.01
    """The smallest eigenvalue."""
    L: Positive = 1.0
    """The largest eigenvalue."""


class Quadratic(LinearModel):
    """A diagonal quadratic, with no data."""

    name, keys = "quadratic", QuadraticKeys
    batch_size, seeds = 1, 1

    def describe(self, name: str, keys: QuadraticKeys, catalog: Catalog) -> Description:
        if keys.mu > keys.L:
            raise InputError("task.mu", f"must not be above L ({keys.L:g})")
        return Description(
            ResolvedTask(model=name, **keys.model_dump()),
            Extent(rows=1, validation_rows=0, weights=keys.dimension, row_cost=keys.dimension),
            {"train_loss": False},
            f"quadratic in {keys.dimension} dimensions, eigenvalues from {keys.mu:g} to {keys.L:g}",
        )


MODEL = Quadratic()
