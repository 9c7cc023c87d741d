"""What no peer is timed against: each everyday job at a usual size and at a much larger one.

python -m benchmarks.everyday
"""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .bench import Bench
from .linear import REFERENCE
from .scaling import short_runs
from .timing import in_units, timed

EXAMPLES = Path(__file__).parents[1] / "examples"


def show(job: str, sizes: str, *works: Callable[[], Any]) -> None:
    print(f"| {job} | {sizes} | {'; '.join(in_units(timed(work)()[0]) for work in works)} |", flush=True)


def write_csv(file: Path, rows: int, columns: int = 100) -> Path:
    x = np.random.default_rng(0).normal(size=(columns, rows)).round(7)
    pyarrow.csv.write_csv(
        pa.table({**{f"x{at}": column for at, column in enumerate(x)}, "label": 1 * (x[0] > x[1])}), file
    )
    return file


def other_forms(file: Path) -> list[Path]:
    """With missing cells as R writes them, and with decimal commas."""
    text, forms = file.read_text(), [file.with_name(name) for name in ("missing.csv", "commas.csv")]
    forms[0].write_text(re.sub(r",0\.00\d*", ",NA", text))
    forms[1].write_text(text.replace(",", ";").replace(".", ","))
    return forms


def commands(bench: Bench) -> None:
    starter = EXAMPLES / "breast_cancer.yaml"
    show("`--help`", "", lambda: bench.command("--help"))
    show("`run`, the starter spec", "in a new home; again, all reused", *[lambda: bench.command("run", starter)] * 2)
    show("With no server", "`list`; `check`", lambda: bench.command("list"), lambda: bench.command("check", starter))


def on_a_service(bench: Bench) -> None:
    with bench.service() as (client, _):

        def sweep(**changes: Any) -> Callable[[], Any]:
            return lambda: client.run(REFERENCE | changes)

        show("The reference sweep", "first, with compilation; again", sweep(), sweep())
        show("With `lr: auto`", "3 seeds; 30", sweep(lr="auto"), sweep(lr="auto", seeds=30))
        files = [write_csv(bench.folder / f"{rows}.csv", rows) for rows in (100_000, 1_000_000)]
        show(
            "Uploading a CSV of 101 columns",
            "100,000 rows; a million (1 GB)",
            *(lambda file=file: client.add_data(file, file.stem) for file in files),
        )
        tasks = [{"model": "logistic", "data": file.stem} for file in files]
        show(
            "`check` on it", "the same", *(lambda task=task: client.check(REFERENCE | {"task": task}) for task in tasks)
        )
        show("The reference sweep on it", "the same", *(sweep(task=task) for task in tasks))
        show("Again, with the data loaded", "the same", *(sweep(task=task) for task in tasks))
        show(
            "17 runs of 20 full batches on it",
            "the same",
            *(sweep(task=task, optimizers=["kate"], seeds=1, steps=20, batch_size="full") for task in tasks),
        )
        others = [*other_forms(files[0]), write_csv(bench.folder / "wide.csv", 500, 20_000)]
        show(
            "Uploading 100 MB in other forms",
            "with `NA`; with decimal commas; as 20,000 columns",
            *(lambda file=file: client.add_data(file) for file in others),
        )
        news = {"model": "logistic", "data": client.add_data(bench.data_dir / "libsvm/news20.bz2").use_as}
        show(
            "17 runs of KATE on news20",
            "500 steps; 5,000",
            *(sweep(task=news, optimizers=["kate"], seeds=1, steps=steps) for steps in (500, 5000)),
        )
        ids = [client.run(short_runs(count)).id for count in (1000, 10_000)]
        jobs = {
            "Results with intervals, at a new tolerance": lambda each: client.results(each, tolerance=0.2),
            "CSV export": client.export,
            "Parquet export": lambda each: client.export(each, "parquet"),
            "Report": client.report,
            "PDF figure": lambda each: client.chart(each).render("pdf"),
        }
        for title, job in jobs.items():
            job(client.run(short_runs(200)).id)  # Imports and caches.
            show(title, "1,000 runs; 10,000", *(lambda each=each, job=job: job(each) for each in ids))


def own_rule(bench: Bench) -> None:
    def sweep(optimizer: str, steps: int) -> Callable[[], Any]:
        return lambda: bench.direct.results(**REFERENCE | {"optimizers": [optimizer], "steps": steps})

    for title, optimizer in (
        ("A user's own rule, with its trial run", f"{EXAMPLES}/my_rule.py:lion"),
        ("The built-in `rmsprop`", "rmsprop"),
    ):
        show(title, "51 runs of 5,000 steps; of 500,000", sweep(optimizer, 5000), sweep(optimizer, 500_000))


if __name__ == "__main__":
    print("| Job | Sizes | Time |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for part in (commands, on_a_service, own_rule):
            part(Bench(Path(folder), repeats=1))
