"""python -m benchmarks.loops: what a sweep adds to each run of a function or a command.

Each run sleeps for a tenth of a second, so all other time is overhead. Ray is running before either clock starts.
"""

import os
import shlex
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from stepsweep.service import Client

from .bench import CORES, Bench
from .timing import Contender, check_agreement, timed

PAUSE, LRS = 0.1, [1 + run / 100 for run in range(400)]
FUNCTION = f"import time\n\ndef main(lr):\n    time.sleep({PAUSE})\n    return lr\n"
COMMAND = ["sh", "-c", f"sleep {PAUSE}; echo val loss $0"]


def plain_loop(run: Any) -> Contender:
    """On as many threads as the sweep has workers."""
    return timed(lambda: list(ThreadPoolExecutor(CORES).map(run, LRS)))


def sweep(client: Client, task: dict[str, Any]) -> Contender:
    """From submission to results, with the start of any worker that it needs."""

    def contender() -> tuple[float, list[Any]]:
        seconds, results = timed(lambda: client.run({"task": task, "lr": LRS, "seeds": 1, "resources": {"cpu": 1}}))()
        return seconds, sorted(run.final["val_loss"] or 0 for run in client.runs(results.id))

    return contender


def main(folder: Path) -> None:
    (folder / "sleeper.py").write_text(FUNCTION)
    os.environ |= {"STEPSWEEP_HOME": str(folder / "home"), "STEPSWEEP_CPUS": str(CORES)}
    tasks: dict[str, dict[str, Any]] = {
        "command": {"command": shlex.join([*COMMAND, "{lr}"]), "parse": {"val_loss": r"val loss (\S+)"}},
        "function": {"function": f"{folder}/sleeper.py:main"},
    }
    plain = {
        "command": plain_loop(lambda lr: subprocess.run([*COMMAND, str(lr)], capture_output=True, check=True))()[0],
        "function": plain_loop(lambda lr: time.sleep(PAUSE))()[0],
    }
    print(f"{len(LRS)} runs of {PAUSE} s on {CORES} workers.")
    with Client(local=True) as client:
        while len(client.workers().workers) < min(2, CORES):
            time.sleep(0.2)
        for name, task in tasks.items():
            seconds, losses = sweep(client, task)()
            check_agreement(losses, LRS, 1e-12)
            overhead = 1000 * CORES * (seconds - plain[name]) / len(LRS)
            print(
                f"{name}: {seconds:.1f} s; a plain loop {plain[name]:.1f} s; {overhead:.1f} ms of a worker more a run"
            )
    theirs, losses = Bench(folder, 1).peer("tune_function", pause=PAUSE, lrs=LRS)()
    check_agreement(losses, LRS, 1e-12)
    print(f"stock Ray Tune on the function: {theirs:.1f} s, which is {theirs / seconds:.2f} times as long")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
