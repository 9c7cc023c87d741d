"""The commands that steer sweeps and keep data, tokens and schedules, as a user types them."""

import json
import os
import pty
import subprocess
from contextlib import suppress
from functools import partial

import pytest
from places import EXAMPLES
from processes import COMMAND, cli, environment
from specs import SMALL, lasting


@pytest.fixture
def run(tmp_path):
    (tmp_path / "spec.json").write_text(json.dumps(SMALL))
    return partial(cli, tmp_path / "home", cwd=tmp_path)


@pytest.mark.slow
def test_pause_cancel_retry_and_delete(run):
    sweep_id = run("submit", "spec.json").stdout.strip()
    assert run("pause", sweep_id).stdout == "Paused at 0 of 24 runs.\n"
    assert "nothing to retry" in run("retry", sweep_id, status=1).stderr
    run("cancel", sweep_id)
    assert json.loads(run("retry", sweep_id, "--json").stdout)["state"] == "queued"
    run("delete", sweep_id)
    assert "No sweeps yet" in run("list").stderr


@pytest.mark.slow
def test_data_and_tokens(run, tmp_path):
    (tmp_path / "rows.csv").write_text("[bold]size;label\n1,5;yes\n;no\n")
    added = run("data", "add", "rows.csv", "--name", "mine").stdout
    assert "mine: 2 rows, 2 columns" in added
    assert "[bold]size" in added
    assert run("data", "show", "mine").stdout.splitlines()[:-1] == added.splitlines()[:-1]
    assert run("data", "list").stdout.splitlines()[-1].split()[:4] == ["mine", "operator", "2", "rows,"]
    token = run("token", "create", "guest", "--read-only").stdout.strip()
    listed = run("token", "list").stdout
    assert listed.splitlines()[-1].split()[:2] == ["guest", "viewer"]
    assert token not in listed


@pytest.mark.slow
def test_a_schedule_is_paused_and_resumed(run):
    schedule_id = json.loads(run("schedule", "add", "spec.json", "--json").stdout)["id"]
    run("schedule", "pause", schedule_id)
    assert run("schedule", "list").stdout.split()[-1] == "paused"
    run("schedule", "resume", schedule_id)
    assert run("schedule", "list").stdout.split()[-1] == "02:00"


def test_a_plug_in_is_found_by_its_entry_point(run, tmp_path):
    (tmp_path / "site/lions-1.0.dist-info").mkdir(parents=True)
    (tmp_path / "site/lions.py").write_text((EXAMPLES / "my_rule.py").read_text())
    (tmp_path / "site/lions-1.0.dist-info/METADATA").write_text("Name: lions\nVersion: 1.0\n")
    (tmp_path / "site/lions-1.0.dist-info/entry_points.txt").write_text("[stepsweep.plugins]\nbig_cat = lions:lion\n")
    (tmp_path / "spec.json").write_text(json.dumps(SMALL | {"optimizers": ["big_cat"]}))
    checked = json.loads(run("check", "spec.json", "--json", PYTHONPATH=tmp_path / "site").stdout)
    assert [(each["optimizer"], each["packs"]) for each in checked["plan"]["methods"]] == [("lions:lion", True)]


@pytest.mark.slow
def test_a_terminal_sees_progress_and_then_the_table(tmp_path):
    (tmp_path / "spec.json").write_text(json.dumps(lasting(4)))
    ours, theirs = pty.openpty()
    command, shown = [COMMAND, "run", tmp_path / "spec.json"], b""
    with subprocess.Popen(command, env=environment(tmp_path, TERM="xterm"), stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):  # How a terminal says that its other end has closed.
            while True:
                shown += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0
    assert shown.index("━".encode()) < shown.index(b" of 4 runs") < shown.index(b"best score")
