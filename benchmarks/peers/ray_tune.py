"""Stock Ray Tune: one trial for each run, with `reuse_actors`."""

import json
import sys
import tempfile
import time

import ray
from ray import tune

from stepsweep.workers.pool.node import running_node

from .linear_loop import train

job = json.loads(sys.argv[1])


def trial(config: dict) -> dict:
    return {"loss": train(job, **config)}


# Ray is started as stepsweep starts it, which is quicker than its defaults and contacts no outside address.
with tempfile.TemporaryDirectory() as folder, running_node(folder, num_cpus=job["cores"]) as node:
    ray.init(node.address, _temp_dir=folder, log_to_driver=False)
    began = time.perf_counter()
    grid = tune.Tuner(
        trial,
        param_space={name: tune.grid_search(job[f"{name}s"]) for name in ("method", "lr", "seed")},
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(storage_path=folder, verbose=0),
    ).fit()
    in_order = sorted(
        grid, key=lambda each: (job["methods"].index(each.config["method"]), each.config["lr"], each.config["seed"])
    )
    print(json.dumps({"seconds": time.perf_counter() - began, "losses": [each.metrics["loss"] for each in in_order]}))
    ray.shutdown()
