from typing import Annotated, Any

from pydantic import Field

from ..catalog import Catalog
from ..problem import ResolvedTask
from ..spec.fields import Name, Number
from .definition import Description
from .keys import DataKeys
from .layout import Layout
from .supervised import Supervised


class BertKeys(DataKeys):
    pretrained: Name = "google-bert/bert-base-cased"
    """The Hugging Face encoder."""
    max_length: Annotated[int, Field(ge=4, le=8192), Number] = 128
    """Texts are cut at this many tokens, or at the most that the encoder takes."""


class Bert(Supervised):
    """A pretrained encoder with a classification head."""

    name, keys, inputs = "bert", BertKeys, "text"
    steps, gpu_precision, checks_at_submission = 500, "bfloat16", True

    def describe(self, name: str, keys: BertKeys, catalog: Catalog) -> Description:
        described = super().describe(name, keys, catalog)
        catalog.allow_encoder(keys.pretrained, "task.pretrained")
        return described

    def size(self, keys: BertKeys, layout: Layout, rows: int) -> dict[str, Any]:
        return {"weights": 10**8, "row_cost": 3 * 10**9, "packable": False}

    def is_repeatable(self, task: ResolvedTask) -> bool:
        """An encoder in a folder can change without its name changing."""
        return not BertKeys.of(task).pretrained.startswith("/")


MODEL = Bert()
