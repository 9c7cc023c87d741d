"""A small GPT as people write it in plain PyTorch. After `torch.manual_seed` it has the built-in model's weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class PlainBlock(nn.Module):
    def __init__(self, heads: int, width: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.first_norm, self.second_norm = nn.LayerNorm(width, bias=False), nn.LayerNorm(width, bias=False)
        self.qkv, self.attention_out = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)
        self.up, self.mlp_out = nn.Linear(width, 4 * width, bias=False), nn.Linear(4 * width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        rows, length, width = x.shape
        q, k, v = (
            each.view(rows, length, self.heads, -1).transpose(1, 2)
            for each in self.qkv(self.first_norm(x)).split(width, 2)
        )
        dropout = self.dropout if self.training else 0.0
        mixed = functional.scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=True)
        x = x + functional.dropout(self.attention_out(mixed.transpose(1, 2).reshape(x.shape)), dropout)
        return x + functional.dropout(self.mlp_out(functional.gelu(self.up(self.second_norm(x)))), dropout)


class PlainGpt(nn.Module):
    def __init__(
        self, vocabulary: int, layers: int, heads: int, width: int, context: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):  # torch's own initial weights are thrown away, and use up no draws.
            self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
            self.blocks = nn.ModuleList(PlainBlock(heads, width, dropout) for _ in range(layers))
            self.norm, self.dropout = nn.LayerNorm(width, bias=False), nn.Dropout(dropout)
        for name, weight in self.named_parameters():
            if weight.dim() == 2:
                deviation = 0.02 / (2 * layers) ** 0.5 if name.endswith("_out.weight") else 0.02
                weight.data = deviation * torch.randn(weight.shape)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.dropout(self.tokens(tokens) + self.positions(torch.arange(tokens.shape[1], device=tokens.device)))
        for block in self.blocks:
            x = block(x)
        return self.norm(x) @ self.tokens.weight.T
