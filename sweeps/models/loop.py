"""What a function and a command share: the user's own code trains, and only tells us its scores."""

import re
from abc import abstractmethod
from dataclasses import replace
from typing import Any

from pydantic import JsonValue

from ..errors import InputError, listing
from ..problem import Extent, Frozen, ResolvedTask
from ..spec.fields import Name, Positive, Real
from .definition import Description, Model
from .keys import Keys

# What a run is given, if it asks for it by name.
GIVEN = ("lr", "seed", "optimizer", "report", "folder")
# The one method of a loop that makes its own optimizer.
OWN_OPTIMIZER = "own"
MOST_METRICS = 32

_GAINS = re.compile(r"acc(uracy)?\d*|f1|auc|auroc|bleu|rouge\w*|reward|return|precision|recall|m?iou|map|psnr|r2")
# Columns that an export of the runs has of its own.
OWN_COLUMNS = ("label", "optimizer", "lr", "seed", "status", "initial", "step")


class LoopKeys(Keys):
    options: dict[str, JsonValue] = {}
    """Keyword arguments for a plug-in's function, or values for a command's placeholders."""
    higher_is_better: dict[Name, bool] = {}
    """For each metric whose name does not say."""
    baseline: dict[Name, Real] = {}
    """What a trivial model scores, such as `{val_loss: 3.3}`."""
    time_limit: Positive | None = None
    """The seconds after which a run is ended, and has failed."""
    shared_disk: bool = False
    """Every node of the cluster has the script's folder, so it need not travel."""


class Call(Frozen):
    """How a loop is called. It is the key `call` of the resolved task."""

    takes: list[str]
    """Its parameters or placeholders."""
    needs: list[str]
    """Those that have no default."""
    directory: str | None
    """Where it runs."""
    metric: str = ""
    """That which every run must give."""
    sources: dict[str, str] = {}
    """The hashes of the files that it reads anew in each run, as they were at submission."""

    @classmethod
    def of(cls, task: ResolvedTask) -> "Call":
        return cls.model_validate((task.model_extra or {})["call"])


class Loop(Model):
    steps, batch_size = 1, 1

    @abstractmethod
    def metric_names(self, task: ResolvedTask, wanted: str | None) -> list[str]:
        """Those known before a run, with the default first. `wanted` is the spec's `metric`."""

    @abstractmethod
    def makes_optimizers(self, call: Call) -> bool:
        """Whether a method names an optimizer that we make. If not, its name and options are only passed on."""

    def is_repeatable(self, task: ResolvedTask) -> bool:
        return False

    def described(self, keys: LoopKeys, call: Call, summary: str, notes: list[str]) -> Description:
        for name in keys.options.keys() & GIVEN:
            raise InputError(f"task.options.{name}", "is given to each run by the sweep; take it out")
        task = ResolvedTask.model_validate({"model": self.name, "call": call.model_dump(), **keys.model_dump()})
        return Description(task, Extent(rows=1, validation_rows=0, weights=1, row_cost=1), {}, summary, notes)

    def scored_by(self, described: Description, wanted: str | None) -> Description:
        task, keys = described.task, LoopKeys.of(described.task)
        metrics = {name: is_higher_better(name, keys) for name in self.metric_names(task, wanted)}
        metric = wanted or next((name for name in ("val_loss", "train_loss") if name in metrics), next(iter(metrics)))
        if keys.baseline and metric not in map(metric_name, keys.baseline):
            raise InputError("task.baseline", f"names {listing(keys.baseline)}, and the sweep is scored by {metric}")
        call = Call.of(task).model_copy(update={"metric": metric})
        return replace(
            described,
            task=task.model_copy(update={"call": call.model_dump()}),
            metrics=metrics,
            summary=f"{described.summary}; {'higher' if metrics.get(metric) else 'lower'} {metric} is better",
        )


def metric_name(given: Any) -> str:
    """As a spec's `metric` writes it."""
    name = "".join(each for each in str(given).strip().lower() if each.isprintable())[:100]
    return f"reported_{name}" if name in OWN_COLUMNS or not name else name


def is_higher_better(metric: str, keys: LoopKeys) -> bool:
    words = re.split(r"[^a-z0-9]+", metric)
    by_name = any(map(_GAINS.fullmatch, words)) and not {"loss", "error"} & {*words}
    return {metric_name(name): higher for name, higher in keys.higher_is_better.items()}.get(metric, by_name)
