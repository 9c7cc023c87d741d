"""Stock Ray Tune on a function that sleeps: one trial for each run, with `reuse_actors`."""

import json
import sys
import tempfile
import time

import ray
from ray import tune

from stepsweep.workers.pool.node import running_node

job = json.loads(sys.argv[1])


def trial(config: dict) -> dict:
    time.sleep(job["pause"])
    return {"loss": config["lr"]}


# Ray is started as stepsweep starts it, which is quicker than its defaults and contacts no outside address.
with tempfile.TemporaryDirectory() as folder, running_node(folder, num_cpus=job["cores"]) as node:
    ray.init(node.address, _temp_dir=folder, log_to_driver=False)
    began = time.perf_counter()
    grid = tune.Tuner(
        trial,
        param_space={"lr": tune.grid_search(job["lrs"])},
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(storage_path=folder, verbose=0),
    ).fit()
    print(json.dumps({"seconds": time.perf_counter() - began, "losses": sorted(each.metrics["loss"] for each in grid)}))
    ray.shutdown()
