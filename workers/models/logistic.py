"""It differs from least squares only in its target, which holds classes."""

from .linear import build

__all__ = ["build"]
