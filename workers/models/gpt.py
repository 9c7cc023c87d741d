"""GPT-2's decoder without biases: learned positions, and normalisation before attention and before the MLP."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...sweeps.models.gpt import GptKeys, Windows, weight_names
from ...sweeps.models.parametrization import Family
from ...sweeps.problem import ResolvedTask
from ..data.corpus import load_corpus
from ..data.splits import Fetch
from ..engines.rows.windows import window_rows
from ..task import BuiltInTask, Task

DEVIATION = 0.02
# μP divides attention's logits by a head's size, not by its root. The two agree at this size.
BASE_HEAD_SIZE = 32
_TOKENS_COUNTED_AT_ONCE = 1 << 22


def build(task: ResolvedTask, fetch: Fetch, device: str) -> Task:
    corpus, keys = load_corpus(task, fetch), GptKeys.of(task)
    splits, constant = {}, dict[str, float]()
    for split, tokens in corpus.splits.items():
        windows = Windows.of(split, len(tokens), keys)
        splits[split] = window_rows(tokens, windows, keys.context, torch.device(device))
        entropy = _entropy_of_targets(tokens, windows, keys.context)
        constant |= {f"{split}_loss": entropy, f"{split}_perplexity": float(np.exp(entropy))}
    return BuiltInTask(
        partial(Decoder, corpus.vocabulary, keys),
        splits["train"],
        validation=splits.get("val"),
        batch_loss=partial(_loss, keys.z_loss),
        test=splits.get("test"),
        constant=constant,
        of_loss={"perplexity": torch.exp},
        lr_scales=partial(_lr_scales, keys) if keys.parametrization == "mup" else None,
    )


def _entropy_of_targets(tokens: np.ndarray, windows: Windows, context: int) -> float:
    """What predicting each token by its frequency scores. Of a long text, on evenly spaced rows."""
    every = -(-windows.rows * context // _TOKENS_COUNTED_AT_ONCE)
    starts = np.arange(0, windows.rows, every) * windows.stride
    counts = np.bincount(np.lib.stride_tricks.sliding_window_view(tokens[1:], context)[starts].ravel())
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


def _loss(z_loss: float, model: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
    logits = model(batch[0]).flatten(0, 1).float()
    loss = functional.cross_entropy(logits, batch[1].flatten())
    return loss + z_loss * logits.logsumexp(-1).square().mean() if z_loss and model.training else loss


def _widening(keys: GptKeys) -> float:
    return keys.width / keys.base_width if keys.parametrization == "mup" else 1.0


def _lr_scales(keys: GptKeys, family: Family) -> dict[str, float]:
    """Table 8 of arXiv:2203.03466, the form of μP in which the embedding can be the output layer."""
    hidden, others = (1 / _widening(keys), 1.0) if family == "adam" else (1.0, _widening(keys))
    return {name: hidden if name.endswith(("_in.weight", "_out.weight")) else others for name in weight_names(keys)}


class Decoder(nn.Module):
    def __init__(self, vocabulary: int, keys: GptKeys) -> None:
        super().__init__()
        self.token_embedding = _embedding(vocabulary, keys.width)
        self.position_embedding = _embedding(keys.context, keys.width)
        self.blocks = nn.ModuleList(Block(keys) for _ in range(keys.layers))
        self.final_norm = nn.LayerNorm(keys.width, bias=False)
        self.output = None if keys.tie_embeddings else _linear(keys.width, vocabulary, DEVIATION)
        self.dropout, self._output_scale = nn.Dropout(keys.dropout), 1 / _widening(keys)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.dropout(self.token_embedding(tokens) + self.position_embedding.weight[: tokens.shape[1]])
        for block in self.blocks:
            x = block(x)
        x = self.final_norm(x)
        x = x if self._output_scale == 1 else x * self._output_scale
        return functional.linear(x, (self.output or self.token_embedding).weight)


class Block(nn.Module):
    def __init__(self, keys: GptKeys) -> None:
        super().__init__()
        width, head_size, deviation = keys.width, keys.width // keys.heads, DEVIATION / _widening(keys) ** 0.5
        # So that the sum of all blocks' outputs does not grow with depth.
        of_outputs = deviation / (2 * keys.layers) ** 0.5
        self.attention_norm = nn.LayerNorm(width, bias=False)
        self.query_norm = nn.LayerNorm(head_size, bias=False) if keys.qk_norm else nn.Identity()
        self.key_norm = nn.LayerNorm(head_size, bias=False) if keys.qk_norm else nn.Identity()
        self.mlp_norm = nn.LayerNorm(width, bias=False)
        self.attention_in, self.attention_out = _linear(width, 3 * width, deviation), _linear(width, width, of_outputs)
        self.mlp_in, self.mlp_out = _linear(width, 4 * width, deviation), _linear(4 * width, width, of_outputs)
        self.dropout, self._heads = nn.Dropout(keys.dropout), keys.heads
        self._scale = BASE_HEAD_SIZE**0.5 / head_size if keys.parametrization == "mup" else None

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.dropout(self.attention_out(self._attend(self.attention_norm(x))))
        return x + self.dropout(self.mlp_out(functional.gelu(self.mlp_in(self.mlp_norm(x)))))

    def _attend(self, x: Tensor) -> Tensor:
        query, key, value = (
            each.unflatten(-1, (self._heads, -1)).transpose(1, 2) for each in self.attention_in(x).chunk(3, -1)
        )
        mixed = functional.scaled_dot_product_attention(
            self.query_norm(query),
            self.key_norm(key),
            value,
            dropout_p=self.dropout.p * self.training,
            is_causal=True,
            scale=self._scale,
        )
        return mixed.transpose(1, 2).flatten(2)


def _embedding(count: int, width: int) -> nn.Embedding:
    return nn.Embedding(count, width, _weight=DEVIATION * torch.randn(count, width))


def _linear(inputs: int, outputs: int, deviation: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False, device="meta")
    layer.weight = nn.Parameter(deviation * torch.randn(outputs, inputs))
    return layer
