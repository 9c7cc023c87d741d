"""Optuna, with one process for each core on a journal file. Starting the processes is not timed."""

import json
import multiprocessing
import sys
import tempfile
import time
from itertools import product

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from .linear_loop import train

job = json.loads(sys.argv[1])
runs = list(product(job["methods"], job["lrs"], job["seeds"]))
optuna.logging.set_verbosity(optuna.logging.ERROR)


def open_study(file: str) -> optuna.Study:
    return optuna.create_study(
        study_name="sweep", storage=JournalStorage(JournalFileBackend(file)), load_if_exists=True
    )


def work(file: str, trials: int) -> None:
    open_study(file).optimize(lambda trial: train(job, *runs[trial.suggest_int("run", 0, len(runs) - 1)]), trials)


train(job | {"steps": 1}, "adam", 1, 0)  # torch.optim imports a great deal on its first use.
with tempfile.NamedTemporaryFile() as journal, multiprocessing.get_context("fork").Pool(job["cores"]) as pool:
    began, study = time.perf_counter(), open_study(journal.name)
    # Enqueued, since the grid sampler repeats points when processes share it.
    for number in range(len(runs)):
        study.enqueue_trial({"run": number})
    pool.starmap(work, [(journal.name, len(runs[core :: job["cores"]])) for core in range(job["cores"])])
    print(json.dumps({"seconds": time.perf_counter() - began, "losses": [trial.value for trial in study.trials]}))
