"""The `task` part of a spec, and the models that it can name."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, JsonValue, Tag

from .fields import Count, Distinct, Document, Name, Number, OneOrMany, Positive, Seed, Word, as_number, word

Size = Annotated[int, Field(ge=1, le=65_536), Number]


def _validation(value: Any) -> Any:
    return 0.0 if value is False or word(value) in ("none", "no", "off") else as_number(value)


Validation = Annotated[
    Annotated[float, Field(ge=0, lt=1), Number, Tag("<share>")] | Annotated[Name, Tag("<data>")],
    Discriminator(lambda value: "<data>" if isinstance(value, str) else "<share>"),
    BeforeValidator(_validation),
]


class TaskSettings(Document):
    """The keys that reach the workers as they are."""

    model: Name
    """A built-in model or a plug-in task."""
    data_seed: Seed = 0
    """Fixes generated data, the validation split, row subsets and `feature_scale`'s factors."""
    train_rows: Count | None = None
    """Train on this many rows, drawn at random."""
    validation_rows: Count | None = None
    """Validate on this many rows, drawn at random."""
    standardize: bool = False
    """Give each column mean 0 and variance 1 on the training rows."""
    feature_scale: Annotated[float, Field(ge=0, le=100), Number] = 0.0
    """Multiply each column by exp(r), with r uniform between minus and plus this number."""
    label_after_scaling: bool = False
    """On `synthetic`, take the labels from the scaled features."""
    intercept: bool = True
    """Add a column of ones."""
    gradient_norm: bool = False
    """Also record `train_gradient_norm`: the full gradient's squared norm, with `feature_scale` undone."""
    dimension: Size = 2
    """The number of eigenvalues."""
    mu: Positive = 0.01
    """The smallest eigenvalue."""
    L: Positive = 1.0
    """The largest eigenvalue."""
    hidden: Annotated[list[Size], Field(min_length=1, max_length=32), OneOrMany] = [64]
    """The width of each hidden layer."""
    channels: Annotated[list[Size], Field(min_length=1, max_length=8), OneOrMany] = [32, 64]
    """The channels of each block of convolution, ReLU and 2×2 pooling."""
    batch_norm: bool = False
    """Normalise each hidden layer by batch."""
    dropout: Annotated[float, Field(ge=0, lt=1), Number] = 0.0
    """The share of hidden units dropped in training."""
    augment: bool = False
    """Pad by 4 pixels, crop at random and flip."""
    pretrained: Name = "google-bert/bert-base-cased"
    """The Hugging Face encoder."""
    max_length: Annotated[int, Field(ge=4, le=8192), Number] = 128
    """Texts are cut at this many tokens."""
    options: dict[str, JsonValue] = {}
    """Keyword arguments for a plug-in task's function."""


class TaskSpec(TaskSettings):
    data: Name | None = None
    """A known name, an uploaded name, or a path beside the spec."""
    validation: Validation | None = None
    """A share of the rows, a second data set, or 0 for none."""
    target_column: Name | None = None
    """The column to predict: its name, or its position from 1 (or from -1, the last)."""
    ignore_columns: Annotated[list[Name], OneOrMany, Distinct] = []
    """Columns to leave out."""
    categorical_columns: Annotated[list[Name], OneOrMany, Distinct] = []
    """Columns to encode as categories, whatever they look like."""
    objective: Annotated[Literal["classification", "regression"], Word] | None = None
    """Settles whether a numeric target holds classes or amounts."""


@dataclass(frozen=True)
class ModelKind:
    summary: str
    inputs: Literal["none", "numbers", "images", "text"]
    keys: tuple[str, ...]
    steps: int
    batch_size: int
    seeds: int = 3
    linear: bool = False


_DATA = (
    *("data", "validation", "target_column", "ignore_columns", "categorical_columns", "objective"),
    *("train_rows", "validation_rows", "data_seed"),
)
_NUMBERS = (*_DATA, "standardize", "feature_scale", "label_after_scaling")
_LINEAR = (*_NUMBERS, "intercept", "gradient_norm")
_LAYERS = ("batch_norm", "dropout")

MODELS = {
    "logistic": ModelKind(
        "Logistic regression; softmax for more than two classes", "numbers", _LINEAR, 5000, 10, 5, True
    ),
    "linear": ModelKind("Least squares", "numbers", _LINEAR, 5000, 10, 5, True),
    "quadratic": ModelKind("A diagonal quadratic, with no data", "none", ("dimension", "mu", "L"), 1000, 1, 1, True),
    "mlp": ModelKind("A multilayer perceptron with ReLU", "numbers", (*_NUMBERS, "hidden", *_LAYERS), 2000, 32),
    "cnn": ModelKind("A small convolutional network", "images", (*_DATA, "channels", *_LAYERS, "augment"), 2000, 64),
    "resnet18": ModelKind("ResNet18 with the 3×3 stem for small images", "images", (*_DATA, "augment"), 2000, 128),
    "bert": ModelKind(
        "A pretrained encoder with a classification head", "text", (*_DATA, "pretrained", "max_length"), 500, 32
    ),
}
PLUGIN_MODEL = ModelKind("A plug-in task", "none", ("options",), 1000, 32)


def kind_of(model: str) -> ModelKind:
    return MODELS.get(model, PLUGIN_MODEL)
