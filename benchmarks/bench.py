"""What the benchmarks share: a scratch folder, a running service, and peers as processes."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from stepsweep.service import Client
from stepsweep.service.config import Config
from stepsweep.service.context import Context
from stepsweep.service.schemas import RunRecord
from stepsweep.workers.pool.environment import ray_environment

from .direct import Direct
from .timing import Contender

COMMAND = str(Path(sys.executable).parent / "stepsweep")
CORES = len(os.sched_getaffinity(0))
TOKEN = "a-token-for-the-benchmarks"


class Service(NamedTuple):
    client: Client
    process_id: int

    def contender(self, spec: dict[str, Any]) -> Contender:
        """From submission to results. A few steps are run beforehand, which load the data and compile."""

        def run() -> tuple[float, list[float]]:
            began = time.perf_counter()
            sweep_id = self.client.run(spec | {"reuse": False}).id
            return time.perf_counter() - began, final_losses(self.client.runs(sweep_id))

        self.client.run(
            spec
            | {"reuse": False, "steps": min(spec["steps"], 20 if spec["task"]["model"] in ("logistic", "mlp") else 2)}
        )
        return run


def final_losses(runs: list[RunRecord]) -> list[float]:
    """By method, then step size, then seed."""
    return [run.final["train_loss"] or math.inf for run in sorted(runs, key=lambda run: (run.method, run.lr, run.seed))]


class Bench:
    def __init__(self, folder: Path, repeats: int) -> None:
        self.folder, self.repeats = folder, repeats
        self.data_dir = Config.from_environment().data_dir

    @cached_property
    def direct(self) -> Direct:
        return Direct(Context(Config(home=self.folder / "direct", data_dir=self.data_dir), is_private=True))

    def environment(self, home: Path, cpus: int = CORES) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("STEPSWEEP_")}
        settings = {"HOME": home, "TOKEN": TOKEN, "CPUS": cpus, "DATA_DIR": self.data_dir or "", "MAX_RUNS": 10**6}
        return inherited | {f"STEPSWEEP_{name}": str(value) for name, value in settings.items()}

    def command(self, *arguments: Any, home: str = "home") -> str:
        environment = self.environment(self.folder / home)
        return subprocess.run(
            [COMMAND, *map(str, arguments)], env=environment, capture_output=True, text=True, check=True
        ).stdout

    @contextmanager
    def service(self, cpus: int = CORES) -> Iterator[Service]:
        environment = self.environment(Path(tempfile.mkdtemp(dir=self.folder)), cpus)
        with subprocess.Popen(
            [COMMAND, "serve", "--port", "0"],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as server:
            try:
                client = Client(server.stdout.readline().split()[-1], TOKEN)
                while len(client.workers().workers) < min(2, cpus):
                    time.sleep(0.2)
                yield Service(client, server.pid)
            finally:
                server.terminate()

    def peer(self, module: str, whole_process: bool = False, **job: Any) -> Contender:
        """A script in `peers`, which reads its job and prints its own `seconds` and `losses`, all as JSON."""

        def run() -> tuple[float, list[float]]:
            began = time.perf_counter()
            command = [sys.executable, "-m", f"benchmarks.peers.{module}", json.dumps(job | {"cores": CORES})]
            environment = ray_environment(None) | {
                "PYTHONPATH": str(Path(__file__).parents[1]),
                "RAY_AIR_NEW_OUTPUT": "1",
            }
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode:
                raise SystemExit(done.stderr)
            answer = json.loads(done.stdout.splitlines()[-1])
            return time.perf_counter() - began if whole_process else answer["seconds"], answer["losses"]

        return run
