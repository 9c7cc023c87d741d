"""Pretrained text encoders, through transformers: weights only, never the model's own code."""

from typing import Any

import torch
from torch import Tensor, nn

from .products import linear

# In these, a padded position reaches no real one, so its values may be anything.
_PADDING_IS_INERT = ("bert", "distilbert", "roberta", "xlm-roberta", "electra")


def _transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def tokenise(name: str, splits: dict[str, list[str]], max_length: int) -> tuple[dict[str, list[list[int]]], int]:
    """Each split's token numbers, and the number that pads."""
    tokenizer = _transformers().AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    limit = min(max_length, tokenizer.model_max_length)
    tokens = {
        split: tokenizer(texts, truncation=True, max_length=limit)["input_ids"] for split, texts in splits.items()
    }
    return tokens, tokenizer.pad_token_id or 0


class Encoder(nn.Module):
    def __init__(self, name: str, outputs: int) -> None:
        super().__init__()
        self.model = _transformers().AutoModelForSequenceClassification.from_pretrained(
            name,
            num_labels=outputs,
            ignore_mismatched_sizes=True,
            trust_remote_code=False,
            weights_only=True,
            dtype=torch.float32,
        )
        self._tokens = _RealTokens()
        if self.model.config.model_type in _PADDING_IS_INERT:
            for layer in self.model.base_model.modules():
                if type(layer) is nn.Linear:
                    layer.forward = self._tokens.only(layer)  # type: ignore[method-assign]

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        # On a GPU, counting the real tokens would make the host wait.
        self._tokens.shape = mask.shape if mask.is_cpu else None
        self._tokens.positions = mask.flatten().nonzero()[:, 0] if mask.is_cpu else None
        return self.model(input_ids=tokens, attention_mask=mask).logits


class _RealTokens:
    """Lets linear layers, nearly all of an encoder's work, skip padding. Shapes and dropout masks stay as they were."""

    shape: torch.Size | None = None
    positions: Tensor | None = None

    def only(self, layer: nn.Linear) -> Any:
        weight, bias = layer.weight, layer.bias

        def forward(x: Tensor) -> Tensor:
            if self.positions is None or x.shape[:-1] != self.shape:
                return nn.functional.linear(x, weight, bias)
            rows = x.flatten(0, 1)
            real = linear(rows.index_select(0, self.positions), weight, bias)
            return (
                real.new_zeros(len(rows), real.shape[1]).index_copy_(0, self.positions, real).unflatten(0, x.shape[:2])
            )

        return forward
