"""Pretrained text encoders, through transformers: weights only, never the model's own code."""

from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from ...sweeps.errors import InputError
from ...sweeps.models.bert import BertKeys
from ...sweeps.problem import ResolvedTask
from ..data.splits import Fetch, load_data
from ..engines.cpu_tricks import skip_padding
from ..engines.rows.resident import TokenRows
from ..task import Task
from .supervised import supervised_task

# These count positions from after the padding token's number.
_POSITIONS_AFTER_PADDING = (
    "roberta",
    "xlm-roberta",
    "xlm-roberta-xl",
    "camembert",
    "mpnet",
    "longformer",
    "data2vec-text",
)

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def build(task: ResolvedTask, fetch: Fetch, device: str) -> Task:
    data, keys = load_data(task, fetch), BertKeys.of(task)
    config = transformers.AutoConfig.from_pretrained(keys.pretrained, trust_remote_code=False)
    # A text that quotes a token such as `</s>` stays text.
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        keys.pretrained, trust_remote_code=False, split_special_tokens=True
    )
    paddings = (tokenizer.pad_token_id, getattr(config, "pad_token_id", None), tokenizer.eos_token_id)
    if (padding := next((each for each in paddings if each is not None), None)) is None:
        raise InputError(
            "task.pretrained", f"{keys.pretrained} has neither a padding token nor an end token to pad with"
        )
    limit = min(keys.max_length, tokenizer.model_max_length, _positions(config, padding) or keys.max_length)

    def examples(texts: list[str], target: Tensor) -> TokenRows:
        tokens = tokenizer(texts, truncation=True, max_length=limit)["input_ids"]
        return TokenRows([each or [padding] for each in tokens], padding, target, torch.device(device))

    notes = (f"texts are cut at {limit:,} tokens, the most that {keys.pretrained} takes",) * (limit < keys.max_length)
    return supervised_task(
        partial(Encoder, keys.pretrained, max(1, data.classes), padding, device), data, examples, notes
    )


def _positions(config: Any, padding: int) -> int | None:
    count = getattr(config, "max_position_embeddings", None)
    return count - (padding + 1) * (config.model_type in _POSITIONS_AFTER_PADDING) if count and count > 0 else None


class Encoder(nn.Module):
    def __init__(self, name: str, outputs: int, padding: int, device: str) -> None:
        super().__init__()
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(
            name,
            num_labels=outputs,
            ignore_mismatched_sizes=True,
            trust_remote_code=False,
            weights_only=True,
            dtype=torch.float32,
        ).train()
        self.model.config.pad_token_id = padding  # A decoder classifies by its last token that is not padding.
        if device == "cpu":  # On a GPU, counting the real tokens would make the host wait.
            skip_padding(self.model)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        return self.model(input_ids=tokens, attention_mask=mask).logits
