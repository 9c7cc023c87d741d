"""Update rules, each written once, and the `torch.optim` classes made from them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .definition import Bounds, Rule, rule
from .rules import RULES

if TYPE_CHECKING:
    from .dropin import KATE, AdaGrad, AdaGradNorm, SGDDecay, optimizer_class

__all__ = ["KATE", "RULES", "AdaGrad", "AdaGradNorm", "Bounds", "Rule", "SGDDecay", "optimizer_class", "rule"]


def __getattr__(name: str) -> Any:
    # The service reads the rules' options and must not pay for importing torch.
    if name in __all__:
        return getattr(import_module(".dropin", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
