"""Keys under `task` that several models share."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag

from ..problem import ResolvedTask
from ..spec.fields import Count, Distinct, Document, Name, Number, OneOrMany, Seed, Word, as_number, word

LayerSize = Annotated[int, Field(ge=1, le=65_536), Number]


def _held_out(value: Any) -> Any:
    return 0.0 if value is False or word(value) in ("none", "no", "off") else as_number(value)


HeldOut = Annotated[
    Annotated[float, Field(ge=0, lt=1), Number, Tag("<share>")] | Annotated[Name, Tag("<data>")],
    Discriminator(lambda value: "<data>" if isinstance(value, str) else "<share>"),
    BeforeValidator(_held_out),
]


class Keys(Document):
    @classmethod
    def of(cls, task: ResolvedTask) -> Self:
        """The model's own keys, as a builder reads them."""
        return cls.model_validate(
            {key: value for key, value in (task.model_extra or {}).items() if key in cls.model_fields}
        )


class SplitKeys(Keys):
    data: Name | None = None
    """A known name, an uploaded name, or a path beside the spec."""
    validation: HeldOut | None = None
    """A share of the rows, a second data set, or 0 for none."""
    test: HeldOut | None = None
    """A share of the rows, or a data set, that is scored at the end and never used to choose anything."""
    validation_rows: Count | None = None
    """Validate on this many rows, drawn at random."""


class DataKeys(SplitKeys):
    target_column: Name | None = None
    """The column to predict: its name, or its position from 1 (or from -1, the last)."""
    ignore_columns: Annotated[list[Name], OneOrMany, Distinct] = []
    """Columns to leave out."""
    categorical_columns: Annotated[list[Name], OneOrMany, Distinct] = []
    """Columns to encode as categories, whatever they look like."""
    objective: Annotated[Literal["classification", "regression"], Word] | None = None
    """Settles whether a numeric target holds classes or amounts."""
    train_rows: Count | None = None
    """Train on this many rows, drawn at random."""
    data_seed: Seed = 0
    """Fixes generated data, the splits, row subsets and `feature_scale`'s factors."""


class NumberKeys(DataKeys):
    standardize: bool = False
    """Give each column mean 0 and variance 1 on the training rows."""
    feature_scale: Annotated[float, Field(ge=0, le=100), Number] = 0.0
    """Multiply each column by exp(r), with r uniform between minus and plus this number."""
    label_after_scaling: bool = False
    """On `synthetic`, take the labels from the scaled features."""


class ImageKeys(DataKeys):
    augment: bool = False
    """Pad by 4 pixels, crop at random and flip."""


class DropoutKeys(Keys):
    dropout: Annotated[float, Field(ge=0, lt=1), Number] = 0.0
    """The share of hidden units dropped in training."""


class LayerKeys(DropoutKeys):
    batch_norm: bool = False
    """Normalise each hidden layer by batch."""


class ParametrizationKeys(Keys):
    parametrization: Annotated[Literal["standard", "mup"], Word] = "standard"
    """`mup` scales initial weights and step sizes with width, so that the best step size stays put."""
    base_width: LayerSize = 128
    """For `mup`: the width at which the weights start and move as under `standard`."""
