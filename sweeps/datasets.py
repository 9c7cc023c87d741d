"""What is known of a data set without loading it."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from .errors import InputError, unknown
from .spec.fields import key_of

MAX_CLASSES = 1000
TARGET_NAMES = ("target", "label", "labels", "class", "y")
NO_TABLE = "it has no table: no separator splits most of its lines into two or more equal columns"
_SHORT_WORDS = ("no", "ok", "on", "off")


def category_key(text: str) -> str:
    """Equal for two texts that plainly spell one category, such as `Male` and `MALE.`

    Letter case counts unless the text is a word in one of its usual forms: `AA` and `Aa` are two genotypes.
    """
    spelling = " ".join(unicodedata.normalize("NFC", text).split()).removesuffix(".")
    word = unicodedata.normalize("NFKC", spelling)
    letters = re.sub("[ _-]", "", word.casefold())
    has_vowel = not letters.isascii() or re.search("[aeiouy]", letters)
    is_word = letters in _SHORT_WORDS or (letters.isalpha() and len(set(letters)) > 2 and has_vowel)
    is_usual = word in (word.lower(), word.upper(), word.capitalize(), word.title())
    return word.casefold() if is_word and is_usual else spelling


class Categories:
    """Finds a category's position by its exact text, or else by a spelling that fits it alone."""

    def __init__(self, texts: list[str]) -> None:
        self._exact = {text: at for at, text in enumerate(texts)}
        keys = [category_key(text) for text in texts]
        spellings = Counter(keys)
        self._loose = {key: at for at, key in enumerate(keys) if spellings[key] == 1}

    def find(self, text: str) -> int | None:
        return self._exact.get(text, self._loose.get(category_key(text)))


class Header:
    """Finds a column's position by its exact name, or else by any spelling of it."""

    def __init__(self, names: list[str]) -> None:
        positions = {name: at for at, name in enumerate(names)}
        self._positions = {key_of(name): positions[name] for name in reversed(names)} | positions

    def find(self, name: str) -> int | None:
        return self._positions.get(name, self._positions.get(key_of(name)))


class Column(BaseModel):
    name: str
    kind: Literal["number", "date", "category", "text", "image", "array", "sparse", "other"]
    missing: int = 0
    distinct: int | None = None
    """None for numbers with more than `MAX_CLASSES` values."""
    values: list[str] = []
    """The distinct values in order, if they are few enough to be classes."""
    whole: bool = False
    identifier: bool = False
    """Whether it seems to number or name the rows."""
    shape: list[int] = []
    """One row's extent: (height, width, channels) for an image, the width for sparse features."""
    nonzeros: int | None = None
    characters: int = 0
    bytes: int = 0
    """The length of all its strings together, as `characters` is. Both are 0 if 0.1.0 read the file."""
    doubt: str | None = None
    """Why its kind is unclear."""


class Dataset(BaseModel):
    hash: str
    """The SHA-256 of the file, or the name of generated data."""
    name: str
    format: str
    rows: int
    columns: list[Column]
    notes: list[str] = []
    reader: int = 0
    """The version of the readers that made its table; 0 for those of 0.1.0."""
    parse: str | None = None
    """Tells apart the tables that two readers made of this file."""
    warning: str | None = None
    """Why the table may differ from the file, where an earlier reader made it and the file was not kept."""

    @property
    def table(self) -> str:
        """What workers fetch, and what runs must share to be reused or ranked together."""
        return f"{self.hash}-{self.parse}" if self.parse else self.hash

    @property
    def reference(self) -> str:
        """How a spec names this very version."""
        return f"{self.name[:150]}@{self.hash[:16]}"

    @property
    def evident_target(self) -> Column | None:
        named = [column for column in self.columns if column.name.lower() in TARGET_NAMES]
        return named[0] if len(named) == 1 else None

    @cached_property
    def _header(self) -> Header:
        return Header([column.name for column in self.columns])

    def column(self, name: str, field: str) -> Column:
        """By name, in any letter case, or by position."""
        if (position := self._header.find(name)) is not None:
            return self.columns[position]
        if name.removeprefix("-").isdecimal() and 1 <= abs(int(name)) <= len(self.columns):
            return self.columns[int(name) - (int(name) > 0)]
        raise InputError(field, f"{self.name}: {unknown('column', name, [column.name for column in self.columns])}")


@dataclass(frozen=True)
class DataSource:
    train: Dataset
    validation: Dataset | None = None
    default_share: float = 0.0
    """The share of rows held out unless the spec says otherwise."""
