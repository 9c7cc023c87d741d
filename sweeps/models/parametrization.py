"""The optimizers for which μP is defined (Yang et al., "Tensor Programs V", arXiv:2203.03466)."""

from typing import Literal, NamedTuple

from ..catalog import OptimizerInfo
from ..errors import InputError, listing
from ..problem import ResolvedTask
from .keys import ParametrizationKeys

Family = Literal["sgd", "adam"]
"""Whether a coordinate's step is proportional to its gradient, or does not depend on the gradient's scale."""


class Scaling(NamedTuple):
    family: Family
    shrinks_weights: bool = False
    """Whether a step takes `lr · weight_decay` off each weight. That share is kept the same at every width."""


UNDER_MUP = {
    **dict.fromkeys(["sgd", "sgd_decay", "torch.optim:SGD"], Scaling("sgd", shrinks_weights=True)),
    **dict.fromkeys(["adamw", "lion", "torch.optim:AdamW"], Scaling("adam", shrinks_weights=True)),
    **dict.fromkeys(["adam", "adagrad", "rmsprop"], Scaling("adam")),
    **{f"torch.optim:{name}": Scaling("adam") for name in ("Adam", "Adamax", "NAdam", "Adagrad", "RMSprop")},
}
_REASONS = {
    "kate": "its step grows with the gradient below `delta` and shrinks with it above, so no one scaling fits",
    "adagrad_norm": "one norm over all layers couples their step sizes",
    "torch.optim:Muon": "it orthogonalises whole matrices, and μP is defined for steps taken coordinate by coordinate",
}
_UNKNOWN = "μP must know how a step depends on the gradient's scale, and for this optimizer it does not"


def check_parametrization(task: ResolvedTask, info: OptimizerInfo, field: str) -> None:
    if ParametrizationKeys.of(task).parametrization == "mup" and info.reference not in UNDER_MUP:
        defined = listing((name for name in UNDER_MUP if ":" not in name), 12)
        raise InputError(
            field,
            f"`parametrization: mup` is not defined for {info.name}: {_REASONS.get(info.reference, _UNKNOWN)}. "
            f"It is for {defined}",
        )
