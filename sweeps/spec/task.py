"""The `task` part of a spec: a model's name, and the keys of every model."""

from typing import Any

from pydantic import Field, create_model

from ..errors import InputError, listing
from ..models import MODELS, PLUGIN
from ..models.definition import Model
from ..models.keys import Keys
from .fields import Document, Name

_FIELDS: dict[str, Any] = {
    name: (field.annotation, field)
    for model in (*MODELS.values(), PLUGIN)
    for name, field in model.keys.model_fields.items()
}
_EveryKey: Any = create_model(
    "EveryKey", __base__=Document, model=(Name, Field(description="A built-in model or a plug-in task.")), **_FIELDS
)


class TaskSpec(_EveryKey):
    def keys_for(self, model: Model) -> Keys:
        own = model.keys.model_fields
        for key in self.model_dump(exclude_defaults=True).keys() - {"model", *own}:
            users = listing(name for name, each in MODELS.items() if key in each.keys.model_fields) or "plug-in tasks"
            raise InputError(f"task.{key}", f"does not apply to {self.model}; it is for {users}")
        return model.keys.model_validate({key: value for key, value in self.given().items() if key in own})
