from itertools import pairwise
from typing import Annotated, Any

from pydantic import Field

from ..errors import InputError
from ..problem import Problem
from ..spec.fields import OneOrMany
from .keys import LayerKeys, LayerSize, NumberKeys, ParametrizationKeys
from .layout import Layout
from .supervised import Supervised


class MlpKeys(ParametrizationKeys, LayerKeys, NumberKeys):
    hidden: Annotated[list[LayerSize], Field(min_length=1, max_length=32), OneOrMany] = [64]
    """The width of each hidden layer."""


class Mlp(Supervised):
    """A multilayer perceptron with ReLU."""

    name, keys, inputs = "mlp", MlpKeys, "numbers"
    steps = 2000

    def size(self, keys: MlpKeys, layout: Layout, rows: int) -> dict[str, Any]:
        weights = sum(before * after for before, after in pairwise([layout.width, *keys.hidden, layout.outputs]))
        return {"weights": weights, "row_cost": weights, "is_perceptron": not (keys.batch_norm or keys.dropout)}

    def check(self, problem: Problem) -> None:
        at_once = problem.micro_batch_size or problem.batch_size
        if MlpKeys.of(problem.task).batch_norm and 1 in (at_once, problem.batch_size % at_once):
            field = "micro_batch_size" if problem.micro_batch_size else "batch_size"
            raise InputError(field, "batch_norm needs at least 2 rows in each forward pass")


MODEL = Mlp()
