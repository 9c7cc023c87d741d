"""YAML and JSON text to plain data, within limits that hold before anything is expanded."""

import io
import json
import re
from collections import Counter
from typing import Any

from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.constructor import SafeConstructor

from ..errors import InputError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_VALUES = 50_000

_TOO_DEEP = f"the document is nested more than {MAX_DEPTH} levels deep"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class _Constructor(SafeConstructor):
    """Leaves dates as text: `name: 2027-01-02` is a name."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def parse_yaml(content: bytes) -> Any:
    _check_size(content)
    try:
        _check_expansion(content)
        return _plain(_yaml().load(content))
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(f"line {mark.line + 1}" if mark else "", f"not valid YAML: {cause}") from None


def parse_json(content: bytes) -> Any:
    _check_size(content)
    try:
        return _plain(json.loads(content, object_pairs_hook=_without_repeats))
    except RecursionError:
        raise InputError("", _TOO_DEEP) from None
    except ValueError as error:
        raise InputError("", f"not valid JSON: {error}") from None


def to_yaml(document: Any) -> str:
    yaml, text = _yaml(), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 100
    yaml.dump(json.loads(json.dumps(document)), text)  # A copy shares no parts, so it is written without aliases.
    return text.getvalue()


def _check_size(content: bytes) -> None:
    if len(content) > MAX_BYTES:
        raise InputError("", f"the document is larger than {MAX_BYTES // 1024} KB")


def _check_expansion(content: bytes) -> None:
    """Count the values that the document would have with each alias written out."""
    total = 0
    anchored: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in _yaml().parse(content):
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, total))
            total += 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = total - before
        elif isinstance(event, events.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise InputError("", f"the alias *{event.anchor} refers to itself")
            total += anchored.get(event.anchor, 1)
        else:
            total += 1
        if len(opened) > MAX_DEPTH:
            raise InputError("", _TOO_DEEP)
        if total > MAX_VALUES:
            raise InputError("", f"the document holds more than {MAX_VALUES:,} values, with its aliases written out")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise InputError(_plain(key), "is given twice")
    return dict(pairs)


def _plain(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise InputError("", _TOO_DEEP)
    if isinstance(value, dict):
        return {_plain(str(key)): _plain(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each, depth + 1) for each in value]
    if isinstance(value, str) and _UNSTORABLE.search(value):
        raise InputError("", f"{value!a:.60} holds a character that is not text")
    if isinstance(value, int) and abs(value) > 1e300:
        raise InputError("", "a number is too large")
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError("", f"a YAML tag made a {type(value).__name__}; only text, numbers, lists and mappings are read")
