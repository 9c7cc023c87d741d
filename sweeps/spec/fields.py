"""The building blocks of documents that people type: forgiving about spelling, strict about meaning."""

from collections import Counter
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from ..errors import InputError, unknown

ONE_LINE = r"^[^\x00-\x1f\x7f-\x9f]+$"


def as_number(value: Any) -> Any:
    """`"1e-3"` as a number; anything else as it is."""
    if isinstance(value, str):
        with suppress(ValueError):
            return float(value)
    return value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {str(value).lower()}")
    return as_number(value)


def word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def key_of(text: str) -> str:
    return text.strip().lower().replace("-", "_").replace(" ", "_")


class _OneOrMany:
    """A list, or its only item."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        listed = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
        return listed.__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        as_list = handler(schema)
        return {"anyOf": [as_list, as_list["items"]]}


def _distinct(values: list[Any]) -> list[Any]:
    for value, count in Counter(map(repr, values)).most_common(1):
        if count > 1:
            raise ValueError(f"{value:.80} is given twice")
    return values


Number, Word, OneOrMany, Distinct = (
    BeforeValidator(_number),
    BeforeValidator(word),
    _OneOrMany(),
    AfterValidator(_distinct),
)
Real = Annotated[float, Number]
Positive = Annotated[float, Field(gt=0), Number]
Count = Annotated[int, Field(ge=1, le=10**9), Number]
Seed = Annotated[int, Field(ge=0, lt=2**31), Number]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=ONE_LINE)]


class Document(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    @classmethod
    def read(cls, data: Any) -> Self:
        if not isinstance(data, dict):
            raise InputError("", f"expected a mapping with keys such as {', '.join(list(cls.model_fields)[:3])}")
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError.from_validation(error.errors()) from None

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, data: Any) -> Any:
        """Ignore letter case, hyphens and empty values; refuse unknown and repeated keys."""
        if not isinstance(data, dict):
            return data
        fields, matched = {name.lower(): name for name in cls.model_fields}, {}
        for key, value in data.items():
            name = fields.get(key_of(key), key)
            if name not in cls.model_fields and cls.model_config["extra"] == "forbid":
                raise ValueError(unknown("key", key, cls.model_fields))
            if name in matched:
                raise ValueError(f"{name} is given twice")
            if value is not None or name not in cls.model_fields:
                matched[name] = value
        return matched

    def given(self) -> dict[str, Any]:
        """What the user wrote, tidied."""
        return self.model_dump(mode="json", exclude_unset=True)


def shorthand(key: str, document: type[Document]) -> BeforeValidator:
    """Lets a bare word stand for `{key: word}`."""
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str) else value, json_schema_input_type=document | str
    )
