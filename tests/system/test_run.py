"""The command line with no server, on a real Ray."""

import csv
import io
import ipaddress
import json
import re
import shutil
import signal
import subprocess
import sys

import pytest
from places import EXAMPLES
from processes import COMMAND, Process, cli, environment, until
from specs import SMALL, lasting

# It gets through the few steps that try it out at submission.
RAISING = """
import torch

class Mine(torch.optim.SGD):
    steps = 0

    def step(self, closure=None):
        self.steps += 1
        assert self.steps < {limit}
        return super().step(closure)
"""


def write(folder, spec):
    (folder / "spec.yaml").write_text(json.dumps(spec))
    return folder / "spec.yaml"


@pytest.mark.slow
def test_from_a_starter_spec_to_exports(tmp_path):
    def run(*arguments, **options):
        return cli(tmp_path / "home", *arguments, cwd=tmp_path, **options)

    run("init")
    assert "About 720 runs over 5 seeds" in run("check", "sweep.yaml").stdout
    done = run("run", "sweep.yaml")
    assert re.search(r"^kate +\d\.\d\d", done.stdout, re.MULTILINE)
    assert "Use kate at a step size of" in done.stdout.splitlines()[-1]
    assert re.search(r"^adam-linear +\d", done.stdout, re.MULTILINE)
    _, finished, report = done.stderr.splitlines()
    assert "vegaEmbed" in (tmp_path / report.removeprefix("Report: ")).read_text()
    sweep_id = finished.split()[1]
    results = json.loads(run("show", sweep_id, "--json").stdout)
    rows = list(csv.DictReader(io.StringIO(run("export", sweep_id).stdout)))
    assert len(rows) == sum(point["runs"] for method in results["methods"] for point in method["curve"])
    assert (tmp_path / run("plot", sweep_id, "--format", "pdf").stdout.strip()).read_bytes().startswith(b"%PDF")
    again = run("run", "sweep.yaml", "--json", cpus=1)
    assert json.loads(again.stdout)["methods"] == results["methods"]
    assert f"{len(rows)} reused" in again.stderr
    assert "Nothing changed" in run("compare", sweep_id, json.loads(again.stdout)["id"]).stdout


@pytest.mark.slow
def test_exit_statuses(tmp_path):
    bad = cli(tmp_path, "run", write(tmp_path, SMALL | {"stepz": 3}), status=2)
    assert (bad.stdout, bad.stderr) == ("", "Error: unknown key 'stepz'; did you mean 'steps'?\n")
    assert (
        "no node has 64 CPU"
        in cli(tmp_path, "run", write(tmp_path, SMALL | {"resources": {"cpu": 64}}), status=None).stderr
    )
    assert "no sweep 'nope'" in cli(tmp_path, "show", "nope", status=1).stderr
    overflowing = {
        "task": {"model": "quadratic", "mu": 1e308, "L": 1e308, "dimension": 9},
        "optimizers": "sgd",
        "lr": 1,
    }
    assert "not finite before the first step" in cli(tmp_path, "run", write(tmp_path, overflowing), status=1).stderr


@pytest.mark.slow
def test_a_plug_in_that_starts_to_raise_fails_run_and_compare(tmp_path):
    def run(limit, status):
        (tmp_path / "mine.py").write_text(RAISING.format(limit=limit))
        spec = SMALL | {"optimizers": ["kate", "mine.py:Mine"], "lr": [0.01, 1], "steps": 30}
        return cli(tmp_path / "home", "run", write(tmp_path, spec), "--json", status=status)

    healthy, broken = run(10**9, status=0), run(20, status=1)
    assert "6 runs of Mine failed" in json.loads(broken.stdout)["verdict"]
    assert "Report: " in broken.stderr
    ids = [json.loads(each.stdout)["id"] for each in (healthy, broken)]
    assert "Worse for Mine: every run failed." in cli(tmp_path / "home", "compare", *ids, status=3).stdout


@pytest.mark.parametrize(
    "arguments", [["--help"], ["list"], ["check", EXAMPLES / "digits_mlp.yaml"]], ids=lambda each: each[0]
)
def test_client_commands_import_neither_torch_nor_ray(tmp_path, arguments):
    imported = re.findall(r"\| +(\S+)$", cli(tmp_path, *arguments, PYTHONPROFILEIMPORTTIME=1).stderr, re.MULTILINE)
    assert "typer" in imported
    assert not {"torch", "ray"} & set(imported)


@pytest.mark.slow
def test_ctrl_c_keeps_what_is_done_and_leaves_no_process(tmp_path):
    def listed():
        return json.loads(cli(tmp_path, "list", "--json").stdout)["items"]

    with Process(tmp_path, "run", write(tmp_path, lasting(1, packs=20))) as run:
        until(lambda: [each for each in listed() if each["progress"]["finished"]])
        assert len(run.family()) > 4
        assert run.stop(signal.SIGINT) == 130
        until(lambda: not run.family(), 5)
    (sweep,) = listed()
    assert (sweep["state"], 0 < sweep["progress"]["finished"] < 40) == ("paused", True)
    assert f"stepsweep resume {sweep['id']} --wait" in run.log.read_text()
    assert "finished: 40 runs" in cli(tmp_path, "resume", sweep["id"], "--wait").stderr


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("strace") and shutil.which("ip")), reason="needs strace and iproute2")
def test_every_socket_is_on_loopback(tmp_path):
    """In a network namespace with a second address and a default route, which Ray would use if left to itself."""
    network = (
        "ip link set lo up && ip link add here type veth peer name there && ip address add 10.77.0.2/24 dev here"
        ' && ip link set here up && ip link set there up && ip route add default via 10.77.0.1 && exec "$@"'
    )
    trace = [
        "strace",
        "--follow-forks",
        "--seccomp-bpf",
        "--trace=bind,listen,connect,sendto,sendmsg,sendmmsg",
        "-yy",
        "-o",
        tmp_path / "trace",
    ]
    command = [
        "unshare",
        "--net",
        "--map-root-user",
        "sh",
        "-c",
        network,
        "sh",
        *trace,
        COMMAND,
        "run",
        write(tmp_path, lasting(2)),
    ]
    subprocess.run(command, env=environment(tmp_path), check=True, capture_output=True)
    calls = (tmp_path / "trace").read_text().splitlines()

    def outside(addresses):
        parsed = [ipaddress.ip_address(each) for each in addresses]
        return {each for each in parsed if not (getattr(each, "ipv4_mapped", None) or each).is_loopback}

    listening = [
        match[1] for call in calls if (match := re.search(r"listen\(\d+<TCP(?:v6)?:\[\[?([^\]]*?)\]?:\d+\]", call))
    ]
    reached = [
        match[1]
        for call in calls
        if " bind(" not in call and (match := re.search(r'inet_(?:addr\(|pton\(AF_INET6, )"(.*?)"', call))
    ]
    assert len(listening) >= 5
    assert len(reached) >= 10
    assert outside(listening) == outside(reached) == set()


@pytest.mark.slow
def test_own_code_and_data_from_a_folder_with_clashing_names(tmp_path):
    shutil.copy(EXAMPLES / "my_rule.py", tmp_path / "optimizers.py")
    (tmp_path / "sweeps").mkdir()
    shutil.copy(EXAMPLES / "my_model.py", tmp_path / "sweeps/tasks.py")
    (tmp_path / "service.py").write_text("from sweeps.tasks import spirals")
    spec = (
        (EXAMPLES / "my_code.yaml")
        .read_text()
        .replace("my_model.py:", "service:")
        .replace("my_rule.py", "optimizers.py")
    )
    (tmp_path / "spec.yaml").write_text(spec + "seeds: 1\nmetric: val_accuracy\n")
    results = json.loads(cli(tmp_path / "home", "run", "spec.yaml", "--json", cwd=tmp_path).stdout)
    assert {method["label"] for method in results["methods"] if method["best"] > 0.9} == {"kate", "adam", "lion"}


@pytest.mark.slow
def test_the_python_client_on_its_own(tmp_path):
    code = f"""
from stepsweep.service import Client
client = Client()
sweep_id = client.run({SMALL!r}).id
print(client.table(sweep_id).label.tolist(), len(client.runs_frame(sweep_id)), len(client.curves_frame(sweep_id)))
print(client.chart(sweep_id)._repr_svg_()[:4])
"""
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment(tmp_path), cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("['kate', 'sgd'] 24 504\n<svg\n", "")
