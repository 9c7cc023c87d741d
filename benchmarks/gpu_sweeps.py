"""stepsweep's side of `benchmarks.gpu`: a service that warms up, then sweeps once for each line that it reads."""

import json
import math
import sys
import time
from typing import Any

from stepsweep.service import Client
from stepsweep.service.dispatch import assigning


def run(client: Client, spec: dict[str, Any]) -> tuple[float, float | None]:
    """Seconds for each run, from submission to results, and the loss of the run that the peers train."""
    began = time.perf_counter()
    sweep_id = client.run(spec).id
    seconds, runs = time.perf_counter() - began, client.runs(sweep_id)
    for event in client.events(sweep_id):
        if "not replayed" in event.message or "failed" in event.message:
            print(event.message, file=sys.stderr)
    return seconds / len(runs), min(runs, key=lambda run: (run.lr, run.seed)).final["train_loss"]


if __name__ == "__main__":
    # Else the worker would leave, with what it has compiled, while the other sides are timed.
    assigning.SHORT_IDLE_SECONDS = math.inf
    sweep = json.loads(sys.argv[1])
    with Client(local=True) as service:
        started = time.perf_counter()
        run(service, sweep | ({"lr": sweep["lr"]["min"]} if sweep["compile"] else {}))
        print(f"stepsweep warmed up in {time.perf_counter() - started:.0f} s", flush=True)
        for _ in sys.stdin:
            print(json.dumps(run(service, sweep)), flush=True)
