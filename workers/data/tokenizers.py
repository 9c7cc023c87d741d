"""From texts to token numbers, a batch at a time."""

import hashlib
import sys
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np

from ...sweeps.errors import InputError


class Texts(NamedTuple):
    texts: list[str]
    are_whole: bool
    """Whether each is a text of its own, whose end is marked. Else they are pieces of one."""

    def joined(self) -> str:
        return "\n".join([*self.texts, ""]) if self.are_whole else "".join(self.texts)


class Tokenizer(Protocol):
    identity: str
    """Differs between two tokenizers that could give one corpus different tokens."""

    def fit(self, corpus: Iterable[Texts]) -> int:
        """Returns the size of the vocabulary."""

    def encode(self, texts: Texts) -> np.ndarray: ...


def tokenizer_named(name: str) -> Tokenizer:
    own: dict[str, Callable[[], Tokenizer]] = {"characters": Characters, "bytes": Bytes}
    return own[name]() if name in own else Pretrained(name)


class Bytes:
    identity = "bytes"

    def fit(self, corpus: Iterable[Texts]) -> int:
        return 256

    def encode(self, texts: Texts) -> np.ndarray:
        return np.frombuffer(texts.joined().encode(), np.uint8)


class Characters:
    """Numbers the corpus's characters in Unicode's order."""

    identity = "characters"

    def fit(self, corpus: Iterable[Texts]) -> int:
        is_present = np.zeros(sys.maxunicode + 1, bool)
        for texts in corpus:
            is_present[_code_points(texts)] = True
        alphabet = np.flatnonzero(is_present)
        self._numbers = np.zeros(len(is_present), np.int32)
        self._numbers[alphabet] = np.arange(len(alphabet))
        return len(alphabet)

    def encode(self, texts: Texts) -> np.ndarray:
        return self._numbers[_code_points(texts)]


def _code_points(texts: Texts) -> np.ndarray:
    return np.frombuffer(texts.joined().encode("utf-32-le"), "<u4")


class Pretrained:
    def __init__(self, name: str) -> None:
        import transformers  # Slow to import, and optional.

        try:
            # A text that quotes a token such as `</s>` stays text.
            own = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False, split_special_tokens=True)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            message = f"{name!r} is not `characters`, `bytes` or a tokenizer that can be loaded: {cause}"
            raise InputError("task.tokenizer", message) from None
        ends = [each for each in (own.eos_token_id, own.sep_token_id) if each is not None]
        self._own, self._end = own, ends[:1] or own("\n", add_special_tokens=False)["input_ids"]
        self.identity = name + hashlib.sha256(repr(sorted(own.get_vocab().items())).encode()).hexdigest()

    def fit(self, corpus: Iterable[Texts]) -> int:
        return max(self._own.get_vocab().values()) + 1

    def encode(self, texts: Texts) -> np.ndarray:
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        end = self._end * texts.are_whole
        return np.concatenate([np.array(each + end, np.int32) for each in self._own(texts.texts, **options).input_ids])
