"""Turns off all code that works on memory behind torch's back, which a trace of torch's operators would miss."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_on = ContextVar("jit", default=True)
jit_is_on = _is_on.get


@contextmanager
def torch_operators_only() -> Iterator[None]:
    token = _is_on.set(False)
    try:
        yield
    finally:
        _is_on.reset(token)
