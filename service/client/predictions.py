"""Step sizes for sizes that were not swept."""

from collections.abc import Mapping
from typing import Any

from ...sweeps.transfers import Prediction
from .calls import Calls


class PredictionCalls(Calls):
    def predict(self, sweep_id: str, at: Mapping[str, Any], **view: Any) -> Prediction:
        """Each method's best step size at a point such as `{"task.width": 2048}`. `view` is as for `results`."""
        point = [f"{axis}={value}" for axis, value in at.items()]
        return Prediction.model_validate_json(self._call("GET", "sweeps", sweep_id, "predict", at=point, **view))
