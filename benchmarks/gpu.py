"""The GPU tests, and sweeps through the service on one GPU against PyTorch loops. It takes under ten minutes.

STEPSWEEP_DATA_DIR=… python -m benchmarks.gpu [--out FILE] [--quick] [WORK...]
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import torch

from stepsweep.optimizers import KATE
from stepsweep.workers.engines.lanes.device import gpu_name, torch_build

from .bench import Bench
from .networks import Work, job_for
from .peers.models import PlainResNet18
from .timing import HEADER, Contender, check_agreement, measure, row

CIFAR = {"data": "cifar10", "train_rows": 10_000}
SMALL_GPT = {"model": "gpt", "data": "shakespeare", "layers": 4, "heads": 4, "width": 128, "context": 64}
LARGE_GPT = SMALL_GPT | {"layers": 6, "heads": 6, "width": 384, "context": 256}
WORKS = {
    "mlp": Work(
        "MLP on digits", {"model": "mlp", "data": "digits", "hidden": 64}, (1e-4, 0.1, 40), 3, 2000, 32, (100, 30)
    ),
    "cnn": Work("CNN on CIFAR-10", {"model": "cnn", **CIFAR}, (1e-5, 1e-2, 8), 3, 2000, 64, (8, 2)),
    "small-gpt": Work("GPT of 4 layers × 128", SMALL_GPT, (1e-5, 1e-2, 8), 3, 1000, 12, (8, 2)),
    "gpt": Work("GPT of 6 layers × 384", LARGE_GPT, (1e-5, 1e-3, 3), 2, 300, 64, (2.5, 1.2)),
    "resnet18": Work("ResNet18 on CIFAR-10", {"model": "resnet18", **CIFAR}, (1e-6, 1e-3, 4), 2, 400, 128, (2.5, 1.2)),
    "bert": Work("BERT on emotion", {"model": "bert", "data": "emotion"}, (1e-6, 1e-5, 2), 2, 300, 32, (2.5, 1.2)),
}
QUICK = {
    "mlp": WORKS["mlp"]._replace(lr=(1e-4, 0.1, 3), seeds=1, steps=20),
    "small-gpt": WORKS["small-gpt"]._replace(lr=(1e-4, 1e-3, 2), seeds=1, steps=2),
}


def spec_of(work: Work, device: str, encoder: str) -> dict[str, Any]:
    return {
        "task": work.task | {"validation": 0} | ({"pretrained": encoder} if work.task["model"] == "bert" else {}),
        "optimizers": ["adam"],
        "lr": dict(zip(("min", "max", "points"), work.lr, strict=True)),
        **{key: getattr(work, key) for key in ("seeds", "steps", "batch_size")},
        # As in the peers' loops, whatever the model's defaults.
        **{"lr_schedule": "constant", "clip_norm": 0, "groups": []},
        "resources": {"gpu": int(device == "cuda")},
        "compile": device == "cuda" and work.task["model"] != "mlp",
        "reuse": False,
    }


def prepared_job(folder: Path, spec: dict[str, Any], device: str) -> dict[str, Any]:
    return job_for(Bench(folder, 1), spec) | {"lr": spec["lr"]["min"], "device": device}


def start(stack: ExitStack, module: str, job: dict[str, Any], **environment: str) -> Any:
    """A process that warms up, prints a line, and then answers each line with the seconds for a run and a loss."""
    command, pipes = (
        [sys.executable, "-m", module, json.dumps(job)],
        dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
    )
    return stack.enter_context(subprocess.Popen(command, text=True, env=os.environ | environment, **pipes))


def ask(side: Any) -> tuple[float, float]:
    print(file=side.stdin, flush=True)
    return json.loads(side.stdout.readline())


def compare(work: Work, spec: dict[str, Any], sides: list[Any], repeats: int) -> None:
    precision = "bfloat16, compiled" if spec["compile"] else "float32"
    title = f"{work.title}, {work.lr[2] * work.seeds} runs of {work.steps:,} steps, {precision}"
    try:
        ours, *theirs = measure(*(partial(ask, side) for side in sides), repeats=repeats)
        check_agreement([ours[1]], [theirs[0][1]], 0.1)
    except (OSError, ValueError, SystemExit) as error:  # The other works are still worth their time.
        print(f"| {title} | **failed**: {' '.join(str(error).split())} |", flush=True)
        return
    names = ("plain loop, float32 with TF32 convolutions", "tuned loop, bfloat16")
    for name, (times, _), target in zip(names, theirs, work.targets, strict=True):
        row(title, name, ours[0], times, target)


def optimizer_step(make: Any, device: str, steps: int) -> Contender:
    weights = list(PlainResNet18(3, 10).to(device).parameters())
    for each in weights:
        each.grad = torch.randn_like(each)
    optimizer = make(weights)
    optimizer.step()

    def contender() -> tuple[float, None]:
        weights[0].sum().item()
        began = time.perf_counter()
        for _ in range(steps):
            optimizer.step()
        weights[0].sum().item()  # Waits for the device.
        return (time.perf_counter() - began) / steps, None

    return contender


def main(works: list[str], out: Path, quick: bool, encoder: str, repeats: int, no_tests: bool) -> None:
    device, known = ("cpu", QUICK) if quick else ("cuda", WORKS)
    chosen = {name: known[name] for name in works or known}
    specs = {name: spec_of(work, device, encoder) for name, work in chosen.items()}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        tests = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-n",
            "3",
            "-m",
            "gpu",
            "--tb=short",
            "tests/optimizers",
            "tests/workers",
        ]
        testing = None if quick or no_tests else subprocess.Popen(tests, stdout=subprocess.PIPE, text=True)
        # Whatever is not timed happens side by side, and is over before anything is.
        sides = {
            name: [
                start(
                    stack,
                    "benchmarks.gpu_sweeps",
                    spec,
                    STEPSWEEP_HOME=str(folder / f"home-{name}"),
                    STEPSWEEP_CPUS="1",
                )
            ]
            for name, spec in specs.items()
        }
        with ProcessPoolExecutor(len(specs), multiprocessing.get_context("spawn")) as pool:
            jobs = {pool.submit(prepared_job, folder / name, spec, device): name for name, spec in specs.items()}
            for job in as_completed(jobs):
                for is_tuned in (False, True):
                    sides[jobs[job]].append(
                        start(stack, "benchmarks.peers.gpu_loops", job.result() | {"tuned": is_tuned})
                    )
        for name, own in sides.items():
            print(name, *(side.stdout.readline().strip() for side in own), sep="; ", flush=True)
        tested = testing.communicate()[0] if testing else "The GPU tests were not run."
        print(tested, flush=True)
        with out.open("w") as file, redirect_stdout(file):
            print(f"{gpu_name() or 'No GPU'}; {torch_build()}\n\n{tested.splitlines()[-1]}\n\n{HEADER}")
            steps = [
                optimizer_step(make, device, 2 if quick else 300)
                for make in (KATE, partial(torch.optim.Adam, fused=True))
            ]
            (kate, _), (adam, _) = measure(*steps, repeats=1 if quick else 7)
            row("`KATE.step()` on ResNet18's weights, float32", "fused Adam, float32", kate, adam, 1 / 1.2)
            for name, work in chosen.items():
                compare(work, specs[name], sides[name], 1 if quick else repeats)
    print(out.read_text())
    sys.exit("**failed**" in out.read_text() or (testing and testing.returncode))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"any of {', '.join(WORKS)}")
    parser.add_argument("--out", type=Path, default=Path("gpu-figures.md"))
    parser.add_argument("--quick", action="store_true", help="only check, on a CPU, that it runs")
    parser.add_argument("--encoder", default="google-bert/bert-base-cased", help="a name or a folder")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-tests", action="store_true")
    main(**vars(parser.parse_args()))
