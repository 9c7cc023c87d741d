import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.spec.document import parse_json
from stepsweep.workers import bounded
from stepsweep.workers.bounded import Busy, Cap, OverCap, run_bounded

CAP = Cap("the job", memory_mb=200, seconds=60, advice="ask for less")


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(autouse=True)
def _small_however_loaded_the_machine(monkeypatch):
    monkeypatch.setattr(bounded, "SMALL_SECONDS", 60)


def test_small_jobs_share_a_helper_and_a_dead_one_is_replaced():
    helper = run_bounded(CAP, os.getpid)
    assert os.getpid() != helper == run_bounded(CAP, os.getpid)
    psutil.Process(helper).kill()
    until(lambda: is_gone(helper))
    assert run_bounded(CAP, os.getpid) != helper


def test_errors_are_passed_on():
    with pytest.raises(InputError, match="JSON"):
        run_bounded(CAP, parse_json, b"{")
    with pytest.raises(FileNotFoundError):
        run_bounded(CAP, os.stat, "/no/such/file")
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run_bounded(CAP, eval, "1 / 0")


@pytest.mark.parametrize(
    ("code", "seconds", "message"),
    [
        ("held = b'x' * 2**28\nwhile True: pass", 60, "the job needs more than 200 MB of memory; ask for less"),
        ("while True: pass", 0.1, "the job takes longer than 0.1 seconds"),
        ("import os; os._exit(3)", 60, "the job ended its process, with status 3"),
    ],
)
def test_a_job_past_its_cap_is_refused_and_its_helper_ended(code, seconds, message):
    helper = run_bounded(CAP, eval, "__import__('os').getpid()")
    with pytest.raises(OverCap, match=message):
        run_bounded(Cap(CAP.doing, CAP.memory_mb, seconds, CAP.advice), exec, code)
    assert is_gone(helper)


@pytest.mark.slow
def test_a_small_job_passes_large_ones_which_wait_their_turn(monkeypatch, tmp_path):
    for name, value in {"_lanes": {}, "SMALL_MB": 80, "MOST_SMALL": 1, "MOST_LARGE": 1, "MOST_WAITING": 1}.items():
        monkeypatch.setattr(bounded, name, value)
    large = f"import os, time\nheld = b'x' * 10**8\nwhile not os.path.exists('{tmp_path}/go'): time.sleep(0.01)"
    with ThreadPoolExecutor(3) as threads:
        jobs = [threads.submit(run_bounded, CAP, exec, large) for _ in range(3)]
        try:
            until(lambda: any(job.done() for job in jobs))
            assert run_bounded(CAP, eval, "6 * 7") == 42
            (refused,) = [job for job in jobs if job.done()]
        finally:
            (tmp_path / "go").touch()
    assert isinstance(refused.exception(), Busy)
    assert [job.result() for job in jobs if job is not refused] == [None, None]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it ends with its job")
def test_a_helper_that_holds_the_gil_dies_with_its_parent(tmp_path):
    job = f"import os; os.mkdir('{tmp_path}/' + str(os.getpid())); sum(range(10**12))"
    program = f"from stepsweep.workers.bounded import *; run_bounded(Cap('', 200, 600), exec, {job!r})"
    with subprocess.Popen([sys.executable, "-P", "-c", program]) as parent:
        until(lambda: any(tmp_path.iterdir()))
        parent.kill()
    until(lambda: is_gone(int(next(tmp_path.iterdir()).name)))
