"""stepsweep against itself: with more workers, more runs and larger pages."""

import shutil
import threading
import time
from dataclasses import replace
from multiprocessing import get_context
from typing import Any

import psutil
from playwright.sync_api import sync_playwright

from .bench import TOKEN, Bench, Service
from .linear import REFERENCE
from .timing import Contender, check_agreement, measure, row, timed


def _bare_processes(bench: Bench, spec: dict[str, Any], count: int) -> Contender:
    """The same packs with no service and no Ray, which shows how well this machine's cores add up."""
    order = replace(bench.direct.next_order(bench.direct.submit(**spec)), slice_seconds=600)
    bench.direct.train(replace(order, packs=order.packs[:5]))
    shares = [replace(order, packs=order.packs[first::count]) for first in range(count)]

    def work() -> None:
        processes = [get_context("fork").Process(target=bench.direct.train, args=[share]) for share in shares]
        for process in processes:
            process.start()
        for process in processes:
            process.join()

    return timed(work)


def workers(bench: Bench) -> None:
    spec = REFERENCE | {"steps": 500_000, "seeds": 8}
    bare = [_bare_processes(bench, spec, count) for count in (2, 1)]
    with bench.service(cpus=2) as two, bench.service(cpus=1) as one:
        both, single, *alone = measure(two.contender(spec), one.contender(spec), *bare, repeats=bench.repeats)
    check_agreement(both[1], single[1], 0)
    row("A long sweep on two workers", "one worker", both[0], single[0], 1.8)
    row("The same packs in two bare processes", "one process", alone[0][0], alone[1][0])


def short_runs(count: int) -> dict[str, Any]:
    return REFERENCE | {"lr": {"min": 1e-7, "max": 10, "points": 40}, "seeds": count // 200, "steps": 100}


def _submit_to_export(service: Service, count: int, memory: list[int]) -> Contender:
    def sample(sweep_id: str, done: threading.Event) -> None:
        while not done.wait(0.5):
            if 0.05 < service.client.sweep(sweep_id).progress.share < 0.95:
                memory.append(psutil.Process(service.process_id).memory_info().rss >> 20)

    def work() -> None:
        memory.clear()
        sweep_id, done = service.client.submit(short_runs(count)).id, threading.Event()
        threading.Thread(target=sample, args=[sweep_id, done]).start()
        service.client.wait(sweep_id)
        done.set()
        service.client.results(sweep_id)
        assert service.client.export(sweep_id).count(b"\n") == count + 1

    return timed(work)


def many_runs(bench: Bench) -> None:
    memory: list[int] = []
    with bench.service() as service:
        service.client.run(short_runs(200))
        few, many = measure(
            _submit_to_export(service, 10_000, []), _submit_to_export(service, 100_000, memory), repeats=bench.repeats
        )
    work = f"100,000 short runs, submit to export (service memory in training: {memory[0]} to {memory[-1]} MB)"
    row(work, "11 × 10,000 runs", many[0], [11 * seconds for seconds in few[0]], 1)


def pages(bench: Bench) -> None:
    """Until every chart is drawn."""
    with bench.service() as service, sync_playwright() as playwright:
        client, page = service.client, playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{client.url}/login#{TOKEN}")
        page.wait_for_url(f"{client.url}/")

        def loading(path: str) -> Contender:
            def load() -> None:
                page.goto(client.url + path)
                page.wait_for_function("() => !document.querySelector('.chart:not([data-drawn])')")

            load()
            return timed(load)

        small, large = (loading(f"/sweeps/{client.run(spec).id}") for spec in (REFERENCE, short_runs(10_000)))
        times = measure(large, small, repeats=3 * bench.repeats)
        row(
            "The page of a 10,000-run sweep",
            "3 × the reference sweep's",
            times[0][0],
            [3 * each for each in times[1][0]],
            1,
        )
        ((short, _),) = measure(loading("/"), repeats=3 * bench.repeats)
        for _ in range(998):
            client.submit(short_runs(200) | {"lr": 1})
        while client.workers().queue:
            time.sleep(0.5)
        ((long, _),) = measure(loading("/"), repeats=3 * bench.repeats)
        row("The list of 1,000 sweeps", "3 × the list of two", long, [3 * each for each in short], 1)
