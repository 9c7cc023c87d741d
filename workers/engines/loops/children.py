"""The processes that run users' loops: what they see, what they print, and that none outlives its worker."""

import codecs
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from ...processes import without_secrets
from . import guard

_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS")
# Ray's hold the cluster's token, and `PYTHONSAFEPATH` would hide a script's neighbours from it.
_OF_THE_POOL = ("RAY_", "TUNE_", "PYTHONSAFEPATH")
PIPE_BYTES = 1 << 20

CAPTURED: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


def loop_environment(device: str, threads: int) -> dict[str, str]:
    """On a GPU, Ray has already named the worker's own devices."""
    shared = {name: value for name, value in without_secrets().items() if not name.startswith(_OF_THE_POOL)}
    path = os.pathsep.join([shared.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    own = dict.fromkeys(_THREAD_LIMITS, str(threads)) | {"PYTHONUNBUFFERED": "1", "PATH": path}
    return shared | own | ({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {})


@cache
def _guard() -> IO[bytes]:
    # By its path, since importing our package would cost more than all that it does.
    command, silent = [sys.executable, "-P", guard.__file__], dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    ours, theirs = reversed(os.pipe())
    subprocess.run(command, stdin=theirs, start_new_session=True, check=True, **silent)  # type: ignore[call-overload]
    os.close(theirs)
    return os.fdopen(ours, "wb", buffering=0)


class Child:
    """A process that leads a session of its own, with its output captured."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        self.process, self.output = process, process.stdout
        self.has_closed_output = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        os.set_blocking(self.output.fileno(), False)
        _guard().write(b"%d\n" % process.pid)

    @staticmethod
    def prepare() -> None:
        """Before the process starts, so that it is never long without the guard."""
        _guard()

    def read(self) -> str:
        """What it has printed since the last call. It never waits."""
        try:
            content = os.read(self.output.fileno(), PIPE_BYTES)
        except BlockingIOError:
            return ""
        self.has_closed_output = not content
        return self._decoder.decode(content)

    def end(self) -> None:
        """With all that it has started."""
        if self.output.closed:
            return
        guard.end_group(self.process.pid, with_strays=self.process.poll() is None)
        self.process.wait()
        self.output.close()
        with suppress(BrokenPipeError):
            _guard().write(b"%d\n" % -self.process.pid)
