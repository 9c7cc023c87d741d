"""Runs what the manual shows."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from places import DATA, EXAMPLES, ROOT, needs_data
from processes import COMMAND, TOKEN, Server, cli, environment

from stepsweep.service.client.spec_files import read_spec
from stepsweep.service.config import Config
from stepsweep.service.sweeps.actions import make_plan
from stepsweep.sweeps.spec.sweep import Spec
from stepsweep.sweeps.spec.task import TaskSpec

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|yaml|python|csv)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("served")) as started:
        yield started


@pytest.mark.slow
@pytest.mark.xdist_group("docs")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_commands_on_a_page(server, tmp_path, page):
    """A block that starts with `# NAME.EXTENSION` is that file."""
    script = ["set -euo pipefail"]
    for number, (language, text) in enumerate(blocks(page)):
        if named := re.match(r"# (\w+\.\w+)\n", text):
            (tmp_path / named[1]).write_text(text)
        elif language == "sh":
            script.append(text)
        else:
            assert language == "python", "a spec in the manual needs a file name and a command that uses it"
            (tmp_path / f"block{number}.py").write_text(text)
            script.append(f"python block{number}.py")
    path = os.pathsep.join([str(Path(COMMAND).parent), os.environ["PATH"]])
    env = environment(server.home, url=server.url, token=TOKEN, PATH=path)
    done = subprocess.run(["bash", "-c", "\n".join(script)], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_key_and_setting_is_documented():
    spec, deployment = ((ROOT / "docs" / name).read_text() for name in ("spec.md", "deployment.md"))
    assert [key for key in (*Spec.model_fields, *TaskSpec.model_fields) if f"`{key}`" not in spec] == []
    assert [name for name in Config.model_fields if f"`{name.upper()}`" not in deployment] == []


def test_the_published_schema_and_the_starter_are_current(tmp_path):
    assert json.loads(cli(tmp_path, "schema").stdout) == json.loads((ROOT / "docs/spec.schema.json").read_text())
    cli(tmp_path, "init", tmp_path / "sweep.yaml")
    assert (tmp_path / "sweep.yaml").read_text() == (EXAMPLES / "breast_cancer.yaml").read_text()


@needs_data
@pytest.mark.slow
@pytest.mark.parametrize("example", sorted(EXAMPLES.rglob("*.yaml")), ids=lambda path: path.name)
def test_examples_resolve_and_suit_the_schema(direct, inspects_here, example):
    import jsonschema

    from stepsweep.sweeps.spec.document import parse_yaml

    jsonschema.validate(parse_yaml(example.read_bytes()), Spec.model_json_schema())
    assert make_plan(direct.context, Spec.read(read_spec(example, direct.upload))).expected_runs > 1


@needs_data
@pytest.mark.slow
@pytest.mark.xdist_group("docs")
def test_the_reproduction_writes_its_figures(server, tmp_path):
    env = environment(server.home, url=server.url, token=TOKEN, data_dir=DATA)
    subprocess.run([sys.executable, "-m", "examples.paper.reproduce", tmp_path], cwd=ROOT, env=env, check=True)
    assert len(list(tmp_path.glob("*.svg"))) == 6
    assert "2/L = 0.5 | 0.49" in (tmp_path / "tables.md").read_text()


@pytest.mark.slow
def test_the_gpu_benchmark_runs_in_its_quick_form(tmp_path):
    command = [sys.executable, "-m", "benchmarks.gpu", "--quick", "mlp", "--out", tmp_path / "figures.md"]
    subprocess.run(command, cwd=ROOT, check=True)
    assert re.findall(r"\| (fused Adam|plain loop|tuned loop)", (tmp_path / "figures.md").read_text()) == [
        "fused Adam",
        "plain loop",
        "tuned loop",
    ]


@pytest.mark.slow
def test_doctor_checks_what_the_machine_has(tmp_path):
    said = cli(tmp_path, "doctor").stdout
    assert re.findall(r"^ok +(Rules|Graphs|Lanes):", said, re.MULTILINE) == ["Rules", "Graphs", "Lanes"]
    assert "GPU: none found" in said or "ok    Speed" in said


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_shell_completion(tmp_path):
    words = {"_STEPSWEEP_COMPLETE": "complete_bash", "COMP_WORDS": "stepsweep sch", "COMP_CWORD": "1"}
    assert sorted(cli(tmp_path, **words).stdout.split()) == ["schedule", "schema"]
