"""Runs Ray Tune with one trial for each worker that is wanted and missing."""

from typing import Any

from ray import tune
from ray.tune.execution.class_cache import DEFAULT_ENV_VARS
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from .trainable import Worker
from .wanted import WantedWorkers

# Tune pickles its searcher and callbacks, so they reach it through the module.
_workers: WantedWorkers


class _Hiring(Searcher):
    def suggest(self, trial_id: str) -> Any:
        if hired := _workers.hire():
            name, kind = hired
            return {"worker": name, "plugins": kind.plugins, **kind.resources.model_dump()}
        # With no trial left, Tune would keep the last one's resources.
        return Searcher.FINISHED if _workers.is_empty() else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Watching` hears of this too, and with the cause."""


class _Watching(tune.Callback):
    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        _workers.actors[trial.config["worker"]] = trial.temporary_state.ray_actor

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        _workers.remove(trial.config["worker"], None)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        _workers.remove(trial.config["worker"], str(trial.get_error() or "its process ended").strip()[-2000:])


def keep_workers(workers: WantedWorkers, folder: str) -> None:
    """Never returns. One Tuner runs at a time, since Ray supports no more."""
    global _workers
    _workers = workers
    # It holds one setting for Lightning's trainer, for whose sake each worker would start Python twice.
    DEFAULT_ENV_VARS.clear()
    while True:
        workers.wait_until_wanted()
        tune.Tuner(
            Worker,
            tune_config=tune.TuneConfig(
                search_alg=_Hiring(), num_samples=-1, trial_dirname_creator=lambda trial: trial.trial_id
            ),
            run_config=tune.RunConfig(
                name="workers",
                storage_path=folder,
                callbacks=[_Watching()],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                failure_config=tune.FailureConfig(max_failures=0),
                verbose=0,
            ),
        ).fit()
