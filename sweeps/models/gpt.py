"""A language model, and how a text is cut into its rows."""

from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from ..catalog import Catalog
from ..datasets import Column, Dataset
from ..errors import InputError, listing
from ..problem import SPLIT_NAMES, Extent, Problem, ResolvedTask
from ..spec.fields import Name, Number, word
from ..spec.recipe import RecipeKeys, grouped
from .definition import Description, Model, check_weights
from .held_out import sources_of
from .keys import DropoutKeys, LayerSize, ParametrizationKeys, SplitKeys

OWN_TOKENIZERS = ("characters", "bytes")
VALIDATION_SHARE = 0.1
# Beyond these, training rows start further apart, and held-out text is scored on a sample.
MOST_TRAINING_ROWS, MOST_SCORED_TOKENS = 1 << 21, 1 << 18
# For planning, which does not tokenise.
_BYTES_IN_A_TOKEN, _VOCABULARIES, _USUAL_VOCABULARY = 4, {"characters": 100, "bytes": 256}, 50_000


class GptKeys(ParametrizationKeys, DropoutKeys, SplitKeys):
    text_column: Name | None = None
    """The column of a table that holds the texts, if it has several such."""
    tokenizer: Annotated[Name, BeforeValidator(lambda name: word(name) if word(name) in OWN_TOKENIZERS else name)] = (
        "characters"
    )
    """`characters`, `bytes` or a Hugging Face name."""
    layers: Annotated[int, Field(ge=1, le=256), Number] = 4
    """The number of transformer blocks."""
    heads: Annotated[int, Field(ge=1, le=1024), Number] = 4
    """Attention heads in each block."""
    width: LayerSize = 128
    """The size of each token's vector."""
    context: Annotated[int, Field(ge=1, le=1 << 17), Number] = 64
    """The tokens in one row."""
    qk_norm: bool = False
    """Normalise each head's queries and keys."""
    z_loss: Annotated[float, Field(ge=0), Number] = 0.0
    """In training, add this times the squared log of the softmax's denominator."""
    tie_embeddings: bool = True
    """Use the token embedding as the output layer."""


class Windows(NamedTuple):
    """The rows of a text: `context` tokens and the one after them, starting every `stride` tokens."""

    rows: int
    stride: int

    @classmethod
    def of(cls, split: str, tokens: int, keys: GptKeys) -> "Windows":
        """Training rows overlap, so that each epoch cuts the text anew. Held-out rows predict no token twice."""
        starts, context = tokens - keys.context, keys.context
        if starts < 1:
            raise InputError(
                "task.context",
                f"the {SPLIT_NAMES[split]} text has {tokens:,} tokens, and one row needs {context + 1:,}",
            )
        if split == "train":
            stride = min(context, -(-starts // MOST_TRAINING_ROWS))
            return cls(-(-starts // stride), stride)
        most = (split == "val" and keys.validation_rows) or max(1, MOST_SCORED_TOKENS // context)
        side_by_side = (tokens - 1) // context
        return cls(side_by_side, context) if side_by_side <= most else cls(most, (tokens - 1) // most)


def stretches(tokens: int, task: ResolvedTask) -> dict[str, range]:
    """Of the task's own text: it trains on the start, tests on what follows and validates on the end."""
    validation = round(tokens * (1 - task.validation_share))
    test = max(0, validation - round(tokens * task.test_share))
    shares = {
        "val": (task.validation_share, range(validation, tokens)),
        "test": (task.test_share, range(test, validation)),
    }
    return {"train": range(test)} | {split: stretch for split, (share, stretch) in shares.items() if share}


def weight_names(keys: GptKeys) -> list[str]:
    norms = ["attention_norm", *["query_norm", "key_norm"] * keys.qk_norm, "mlp_norm"]
    in_block = [*norms, "attention_in", "attention_out", "mlp_in", "mlp_out"]
    layers = ["token_embedding", "position_embedding"]
    layers += [f"blocks.{at}.{name}" for at in range(keys.layers) for name in in_block]
    return [f"{name}.weight" for name in [*layers, "final_norm", *["output"] * (not keys.tie_embeddings)]]


class Gpt(Model):
    """A decoder-only transformer that predicts the next token of a text."""

    name, keys, inputs = "gpt", GptKeys, "text"
    batch_size, within, gpu_precision, checks_groups = 16, 0.01, "bfloat16", True
    recipe = RecipeKeys.read(
        {
            "lr_schedule": {"kind": "cosine", "warmup": 0.05, "final": 0.1},
            "clip_norm": 1.0,
            "groups": [{"match": "*norm.weight", "weight_decay": 0}],
        }
    )

    def describe(self, name: str, keys: GptKeys, catalog: Catalog) -> Description:
        if keys.width % keys.heads:
            raise InputError("task.heads", f"{keys.heads} heads do not divide the width, {keys.width}")
        text, others, _ = sources = sources_of(name, keys, catalog, VALIDATION_SHARE)
        if keys.tokenizer not in OWN_TOKENIZERS:
            catalog.allow_encoder(keys.tokenizer, "task.tokenizer")
        datasets = {"train": text} | {"val" if part == "validation" else part: each for part, each in others.items()}
        columns = {split: _text_column(each, keys) for split, each in datasets.items()}
        # Each table's column, and whether its rows are texts of their own or pieces of one.
        texts = {each.table: [columns[split].name, each.format != "text"] for split, each in datasets.items()}
        own = keys.model_dump(exclude={"data", "validation", "test", "text_column"})
        own["texts"] = texts
        task = ResolvedTask(model=name, **own, **sources.fields)
        tokens = {split: _token_count(each, columns[split], keys) for split, each in datasets.items()}
        tokens |= {split: len(stretch) for split, stretch in stretches(tokens["train"], task).items()}
        windows = {split: Windows.of(split, tokens[split], keys) for split in SPLIT_NAMES if split in tokens}
        rows = {split: each.rows for split, each in windows.items()}
        extent = Extent(
            rows=rows["train"],
            validation_rows=rows.get("val", 0),
            test_rows=rows.get("test", 0),
            epoch_rows=(tokens["train"] - 1) // keys.context,
            packable=False,
            **_size(keys),
        )
        check_weights(extent)
        counts = listing(f"{tokens[split]:,} {SPLIT_NAMES[split]}" for split in windows)
        unit = keys.tokenizer if keys.tokenizer in OWN_TOKENIZERS else "tokens, roughly"
        tables = [each for each in datasets.values() if each.format != "text"]
        return Description(
            task,
            extent,
            {f"{split}_{metric}": False for split in windows for metric in ("loss", "perplexity")},
            f"{name} on {text.name}: {counts} {unit}; {keys.layers} × {keys.width}, context {keys.context}",
            [f"{each.name}: {note}" for each in tables for note in each.notes] + _notes(windows, keys),
            [each.reference for each in datasets.values()],
        )

    def check(self, problem: Problem) -> None:
        grouped(weight_names(GptKeys.of(problem.task)), problem.groups)

    def is_repeatable(self, task: ResolvedTask) -> bool:
        """A tokenizer in a folder can change without its name changing."""
        return not GptKeys.of(task).tokenizer.startswith("/")


def _text_column(data: Dataset, keys: GptKeys) -> Column:
    if not data.reader and any(each.kind in ("text", "category") for each in data.columns):
        raise InputError(
            "task.data", f"stepsweep 0.1.0 read {data.name}, and did not measure its texts; upload it again"
        )
    if keys.text_column and data.format != "text":
        if not (column := data.column(keys.text_column, "task.text_column")).characters:
            raise InputError("task.text_column", f"column {column.name!r} of {data.name} holds no text")
        return column
    strings = [each for each in data.columns if each.characters]
    fitting = [each for each in strings if each.kind == "text" and not each.identifier] or strings
    if not fitting:
        raise InputError("task.model", f"gpt needs a text file or a column of text, and {data.name} has none")
    if len(fitting) > 1:
        names = listing(repr(each.name) for each in fitting)
        raise InputError("task.text_column", f"say which column of {data.name} holds the texts; it has {names}")
    return fitting[0]


def _token_count(data: Dataset, column: Column, keys: GptKeys) -> int:
    ends = 0 if data.format == "text" else data.rows - column.missing
    counts = {"characters": column.characters, "bytes": column.bytes}
    return counts.get(keys.tokenizer, column.bytes // _BYTES_IN_A_TOKEN) + ends


def _size(keys: GptKeys) -> dict[str, Any]:
    blocks, output = 12 * keys.layers * keys.width**2, _VOCABULARIES.get(keys.tokenizer, _USUAL_VOCABULARY) * keys.width
    attention = keys.layers * keys.context * keys.width
    return {
        "weights": blocks + output * (2 - keys.tie_embeddings) + keys.context * keys.width,
        "row_cost": keys.context * (blocks + attention + output),
    }


def _notes(windows: dict[str, Windows], keys: GptKeys) -> list[str]:
    estimate = f"token counts, and so epochs, are estimated at {_BYTES_IN_A_TOKEN} bytes for each token"
    return [estimate] * (keys.tokenizer not in OWN_TOKENIZERS) + [
        f"the {SPLIT_NAMES[split]} metrics are from {each.rows:,} evenly spaced rows of that text"
        for split, each in windows.items()
        if each.stride > keys.context
    ]


MODEL = Gpt()
