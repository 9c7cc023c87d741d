import sys
from pathlib import Path
from textwrap import dedent

import pytest


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:/usr/bin:/bin")


@pytest.fixture
def script():
    """A shell script, which starts far faster than Python. `$1` is its step size."""

    def write(source, more="", **keys):
        Path("train.sh").write_text(dedent(source))
        return {"command": f"sh train.sh {{lr}} {more}", "parse": {"val_loss": r"val loss (\S+)"}, **keys}

    return write


@pytest.fixture
def function():
    def write(source, **keys):
        Path("train.py").write_text(dedent(source))
        return {"function": "train.py:main", **keys}

    return write
