"""The `task` part of a spec: a model's name, and the keys of every model."""

from typing import Any

from pydantic import Field, create_model, model_validator

from ..catalog import shown_name
from ..errors import InputError, listing
from ..models import MODELS, PLUGIN
from ..models.command import MODEL as COMMAND
from ..models.definition import Model
from ..models.function import MODEL as FUNCTION
from ..models.keys import Keys
from .fields import Document, Name, key_of

_LOOPS = (FUNCTION, COMMAND)
_FIELDS: dict[str, Any] = {
    name: (field.annotation, field)
    for model in (*MODELS.values(), PLUGIN, *_LOOPS)
    for name, field in model.keys.model_fields.items()
}
_EveryKey: Any = create_model(
    "EveryKey", __base__=Document, model=(Name, Field(description="A built-in model or a plug-in task.")), **_FIELDS
)


class TaskSpec(_EveryKey):
    @model_validator(mode="before")
    @classmethod
    def _name_the_loop(cls, data: Any) -> Any:
        """The keys `function` and `command` each stand for the model of that name."""
        given = {key_of(str(key)): each for key, each in data.items() if each} if isinstance(data, dict) else {}
        loops = [each.name for each in _LOOPS if each.name in given]
        if len(loops) > 1 or (loops and given.get("model", loops[0]) != loops[0]):
            raise ValueError("give only one of model, function and command")
        return {"model": loops[0], **data} if loops and "model" not in given else data

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> Any:
        schema = handler(core_schema)
        own = handler.resolve_ref_schema(schema)
        if "required" in own:
            own["anyOf"] = [{"required": [key]} for key in (*own.pop("required"), *(each.name for each in _LOOPS))]
        return schema

    @property
    def title(self) -> str:
        """For a sweep that has no name."""
        if self.command:
            return " ".join(self.command.partition(" -")[0].partition("{")[0].split()) or self.model
        if self.function:
            return shown_name(self.function).rpartition("/")[2]
        return " on ".join(filter(None, [shown_name(self.model), (self.data or "").partition("@")[0]]))

    def keys_for(self, model: Model) -> Keys:
        own = model.keys.model_fields
        for key in self.model_dump(exclude_defaults=True).keys() - {"model", *own}:
            others = {**MODELS, "plug-in tasks": PLUGIN, **{f"a {each.name}": each for each in _LOOPS}}
            users = listing(name for name, each in others.items() if key in each.keys.model_fields)
            raise InputError(f"task.{key}", f"does not apply to {self.model}; it is for {users}")
        return model.keys.model_validate({key: value for key, value in self.given().items() if key in own})
