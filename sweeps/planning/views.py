"""How a plan's settings are scored: by which metric, and against which target."""

from collections import Counter
from typing import NamedTuple

from ..errors import InputError
from ..models import definition_of
from ..plan import Setting
from ..spec.sweep import Spec
from ..view import View

Recorded = dict[str, bool]
"""Each metric, and whether higher is better."""


class Scoring(NamedTuple):
    settings: list[Setting]
    metrics: Recorded
    view: View


def shared_metrics(each_settings: list[Recorded]) -> Recorded:
    return {name: higher for name, higher in each_settings[0].items() if all(name in each for each in each_settings)}


def chosen_metric(spec: Spec, metrics: Recorded) -> str:
    metric = spec.metric or next((name for name in ("val_loss", "train_loss", *metrics) if name in metrics), None)
    if metric is None:
        raise InputError("grid", "its tasks record no metric in common")
    if metric.startswith("test_"):
        raise InputError("metric", "the test set never chooses a step size; its figures are shown beside the results")
    if metric not in metrics:
        advice = "; set task.validation" if metric.startswith("val_") and "val_loss" not in metrics else ""
        raise InputError("metric", f"this task records {', '.join(metrics)}, not {metric!r}{advice}")
    return metric


def scoring_of(spec: Spec, resolved: list[tuple[Setting, Recorded, str]]) -> Scoring:
    """From each setting, what it records and its metric. The view is the commonest; others say how theirs differs."""
    metrics = shared_metrics([recorded for _, recorded, _ in resolved])
    for _, recorded, metric in resolved:
        if metrics.setdefault(metric, recorded[metric]) != recorded[metric]:
            raise InputError("tasks", f"two tasks disagree on whether a higher {metric} is better; rename one metric")
    has_own_target = spec.model_fields_set & {"tolerance", "within", "target"}
    views = [
        {"metric": metric, "within": spec.within if has_own_target else definition_of(each.problem.task.model).within}
        for each, _, metric in resolved
    ]
    usual = {key: Counter(view[key] for view in views).most_common(1)[0][0] for key in views[0]}
    settings = [
        setting.model_copy(update={"view": {key: value for key, value in view.items() if value != usual[key]}})
        for (setting, _, _), view in zip(resolved, views, strict=True)
    ]
    shared = {"tolerance": spec.tolerance, "target": spec.target, "aggregate": spec.aggregate}
    return Scoring(settings, metrics, View.model_validate(shared | usual))
