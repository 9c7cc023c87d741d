"""Lets an encoder's linear layers, nearly all of its work, skip padding. Shapes and dropout masks stay as they were."""

from typing import Any

from torch import Tensor, nn

from ....optimizers.jit.switch import jit_is_on
from .products import linear

# In these, a padded position reaches no real one, so its values may be anything.
_PADDING_IS_INERT = ("bert", "distilbert", "roberta", "xlm-roberta", "electra")


def skip_padding(encoder: Any) -> None:
    """For a model from transformers that is called with an `attention_mask`."""
    if encoder.config.model_type not in _PADDING_IS_INERT:
        return
    tokens = _RealTokens()
    encoder.register_forward_pre_hook(tokens.find, with_kwargs=True)
    for layer in encoder.base_model.modules():
        if type(layer) is nn.Linear:
            layer.forward = tokens.only(layer)  # type: ignore[method-assign]


class _RealTokens:
    def __init__(self) -> None:
        self._shape: Any = None
        self._positions: Any = None

    def find(self, module: nn.Module, arguments: Any, keywords: dict[str, Tensor]) -> None:
        mask = keywords["attention_mask"]
        self._shape, self._positions = (mask.shape, mask.flatten().nonzero()[:, 0]) if jit_is_on() else (None, None)

    def only(self, layer: nn.Linear) -> Any:
        weight, bias = layer.weight, layer.bias

        def forward(x: Tensor) -> Tensor:
            if x.shape[:-1] != self._shape:
                return nn.functional.linear(x, weight, bias)
            rows = x.flatten(0, 1)
            real = linear(rows.index_select(0, self._positions), weight, bias)
            return (
                real.new_zeros(len(rows), real.shape[1]).index_copy_(0, self._positions, real).unflatten(0, x.shape[:2])
            )

        return forward
