"""python -m benchmarks [NAME ...] [--repeats N]"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from . import cpu_tricks, kate_step, linear, networks, scaling
from .bench import CORES, Bench
from .timing import HEADER

COMPARISONS = {
    # Before any network is loaded, which would tune this process's allocator for the peers too.
    "kate-step": kate_step.kate_step,
    "reference": linear.reference,
    "engine": linear.engine,
    **{name: partial(networks.compare, name=name) for name in networks.WORKS},
    "cpu-tricks": cpu_tricks.cpu_tricks,
    "workers": scaling.workers,
    "many-runs": scaling.many_runs,
    "pages": scaling.pages,
}

parser = argparse.ArgumentParser(description="Times stepsweep beside its peers. STEPSWEEP_DATA_DIR must hold the data.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(COMPARISONS)}; by default all")
parser.add_argument("--repeats", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.names) - COMPARISONS.keys():
    parser.error(f"there is no benchmark {min(unknown)}")
with tempfile.TemporaryDirectory() as folder:
    bench = Bench(Path(folder), arguments.repeats)
    print(f"{CORES} cores; medians of {arguments.repeats}.\n\n{HEADER}")
    for name in arguments.names or COMPARISONS:
        COMPARISONS[name](bench)
