"""The installed command as real processes."""

import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from places import DATA

from stepsweep.service import Client

COMMAND = str(Path(sys.executable).parent / "stepsweep")
TOKEN = "a-token-for-the-tests"
# Python processes with this setting answer the signals below.
CAN_HANG = {"PYTHONPATH": Path(__file__).parent / "hanging"}
HANG, HANG_WITH_THE_GIL, HOLD_THE_GIL = (signal.SIGRTMIN + number for number in (1, 2, 3))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=90):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"line {condition.__code__.co_firstlineno} never came true"
        time.sleep(0.05)
    return value


def environment(home, **settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("STEPSWEEP_")}
    settings = {"home": home, "data_dir": DATA, "cpus": 2, **settings}
    own = {
        name if name.isupper() else f"STEPSWEEP_{name.upper()}": str(value) for name, value in settings.items() if value
    }
    return inherited | own


def cli(home, *arguments, status=0, cwd=None, **settings):
    """A `status` of None stands for any failure."""
    command = [COMMAND, *map(str, arguments)]
    done = subprocess.run(command, env=environment(home, **settings), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status or (status is None and done.returncode), done.stderr
    return done


class Process:
    """A command in the background. A mark in its environment finds all that it starts, orphans too."""

    def __init__(self, home, *arguments, prefix=(), **settings):
        self.mark = secrets.token_hex(8)
        Path(home).mkdir(exist_ok=True)
        self.log = Path(home) / f"{self.mark}.log"
        with self.log.open("w") as log:
            self.popen = subprocess.Popen(
                [*prefix, COMMAND, *map(str, arguments)],
                env=environment(home, TEST_MARK=self.mark, **settings),
                stdout=log,
                stderr=subprocess.STDOUT,
                stdin=subprocess.DEVNULL,
                # A shell ignores Ctrl-C in what it runs in the background, and that is inherited.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def says(self, pattern):
        def found():
            is_running = self.popen.poll() is None
            match = re.search(pattern, self.log.read_text())
            assert match or is_running, self.log.read_text()
            return match

        return until(found)

    def family(self):
        """Descendants are remembered, since Ray's workers overwrite their environment with their title."""
        found = getattr(self, "_seen", set())
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_MARK") == self.mark:
                    found |= {process, *process.children(recursive=True)}
        self._seen = {each for each in found if is_alive(each)}
        return self._seen

    def pool(self):
        """The process that drives Ray."""
        children = psutil.Process(self.popen.pid).children()
        return next((each for each in children if "stepsweep.workers.pool.driver" in each.cmdline()), None)

    def stop(self, how=signal.SIGTERM):
        self.popen.send_signal(how)
        return self.popen.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        family = self.family()
        with suppress(subprocess.TimeoutExpired):
            self.stop()
        for process in family:
            with suppress(psutil.Error):
                process.kill()


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Server(Process):
    def __init__(self, home, port=0, **settings):
        super().__init__(home, "serve", "--port", port, **{"token": TOKEN, **settings})
        self.home, self.url = home, self.says(r"Serving at (\S+)\n")[1]
        self.client = Client(self.url, TOKEN)
        self.http = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120, trust_env=False
        )

    def busy_workers(self, sweep_id):
        return [worker for worker in self.client.workers().workers if worker.sweep == sweep_id]
