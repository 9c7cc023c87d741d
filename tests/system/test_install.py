"""The package as users get it: built, and installed in a new environment outside the checkout."""

import html
import json
import re
import subprocess
import sys
import zipfile

import processes
import pytest
from places import ROOT
from processes import Server, cli

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def text_of(page):
    return " ".join(html.unescape(re.sub(r"</?p\b[^>]*>", " ", page)).split())


def test_a_wheel_and_a_git_url(tmp_path, monkeypatch):
    run("git", "clone", ROOT, tmp_path / "clone")
    run(
        sys.executable, "-m", "build", "--outdir", tmp_path / "dist", tmp_path / "clone"
    )  # The wheel is made from the sdist.
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    tracked = run("git", "ls-files", "optimizers", "service", "sweeps", "workers", cwd=tmp_path / "clone").split()
    assert {f"stepsweep/{name}" for name in tracked} <= set(zipfile.ZipFile(wheel).namelist())

    run(sys.executable, "-m", "venv", tmp_path / "new")
    install = [tmp_path / "new/bin/pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt"]
    run(*install, wheel)
    monkeypatch.setattr(processes, "COMMAND", str(tmp_path / "new/bin/stepsweep"))
    cli(tmp_path / "home", "init", cwd=tmp_path)
    results = json.loads(
        cli(tmp_path / "home", "run", "sweep.yaml", "--json", "--report", "report.html", cwd=tmp_path).stdout
    )
    assert results["verdict"] in text_of((tmp_path / "report.html").read_text())
    with Server(tmp_path / "home") as server:
        assert results["verdict"] in text_of(server.http.get(f"/sweeps/{results['id']}").text)
        assert all(server.http.get(f"/static/{name}").is_success for name in ("app.js", "style.css", "vega.js"))

    (tmp_path / "texts.csv").write_text("text,label\n" + "".join(f"some words {at},{at % 2}\n" for at in range(30)))
    (tmp_path / "bert.yaml").write_text("task: {model: bert, data: texts.csv}\noptimizers: [kate]")
    assert 'pip install ".[bert]"' in cli(tmp_path / "home", "check", "bert.yaml", cwd=tmp_path, status=2).stderr

    run(*install, "--force-reinstall", "--no-deps", f"git+{(tmp_path / 'clone').as_uri()}")
    assert results["id"] in cli(tmp_path / "home", "list").stdout
