"""python -m benchmarks.uploads: the memory of large uploads, and how a small one fares beside them. Linux only."""

import gzip
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from .bench import Bench, Service

_small_files = count()


def gigabyte(path: Path) -> None:
    rows = np.random.default_rng(0).normal(size=(100_000, 101))
    np.savetxt(path, rows, "%.7f", ",")
    path.write_bytes(path.read_bytes() * 10)


def flags(path: Path) -> None:
    rng = np.random.default_rng(0)
    pq.write_table(pa.table({f"flag{at}": rng.random(3_000_000) < 0.0005 for at in range(200)}), path)


def packed(path: Path) -> None:
    path.write_bytes(gzip.compress(b"a,b,c,d,label\n" + b"1,0,2,5,0\n0,1,7,3,1\n" * 15_000_000))


FILES = {"CSV of a million rows": gigabyte, "Parquet of flags": flags, "gzip of 300 MB": packed}


def small_upload(service: Service, folder: Path) -> float:
    (folder / "small.csv").write_text(f"a,label\n{next(_small_files)},0\n" + "1,1\n" * 400)
    began = time.perf_counter()
    service.client.add_data(folder / "small.csv")
    return time.perf_counter() - began


def peak_mb(process_id: int) -> int:
    with suppress(OSError):
        if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text()):
            return int(peak[1]) >> 10
    return 0


def helpers_peak_mb(service: Service) -> int:
    with suppress(psutil.Error):
        children = psutil.Process(service.process_id).children()
        return max((peak_mb(each.pid) for each in children if "stepsweep.workers.bounded" in each.cmdline()), default=0)
    return 0


def main(folder: Path) -> None:
    with Bench(folder, repeats=1).service(cpus=1) as service, ThreadPoolExecutor(1) as thread:
        first, *later = (small_upload(service, folder) for _ in range(11))
        print(f"Small: {first:.2f} s, then {np.median(later):.3f} s. Service: {peak_mb(service.process_id)} MB")
        for name, write in FILES.items():
            write(path := folder / "large")
            began, helper, waits = time.perf_counter(), 0, []
            upload = thread.submit(service.client.add_data, path)
            for look in count():
                helper = max(helper, helpers_peak_mb(service))
                waits += [small_upload(service, folder)] if look % 20 == 0 else []
                time.sleep(0.05)
                if upload.done():
                    break
            print(
                f"{name} ({path.stat().st_size / 1e6:,.1f} MB, {upload.result().rows:,} rows): "
                f"{time.perf_counter() - began:.0f} s; service {peak_mb(service.process_id)} MB, helper {helper:,} MB; "
                f"a small upload meanwhile {np.median(waits):.2f} s, at worst {max(waits):.2f} s"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
