"""A model is two files and one line."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from places import ROOT

from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.models import MODELS, definition_of

DEFINITION = '''
from .keys import NumberKeys, LayerSize
from .supervised import Supervised

class BottleneckKeys(NumberKeys):
    neck: LayerSize = 2
    """The width of the one hidden layer."""

class Bottleneck(Supervised):
    """Two linear layers."""

    name, keys, inputs = "bottleneck", BottleneckKeys, "numbers"

    def size(self, keys, layout, rows):
        return dict.fromkeys(("weights", "row_cost"), keys.neck * (layout.width + layout.outputs))

MODEL = Bottleneck()
'''
BUILDER = """
from torch import nn
from ...sweeps.models.bottleneck import BottleneckKeys
from ..data.splits import load_data
from .supervised import supervised_task

def build(task, fetch, device):
    data, neck = load_data(task, fetch), BottleneckKeys.of(task).neck
    model = lambda: nn.Sequential(nn.Linear(data.splits["train"].x.shape[1], neck), nn.Linear(neck, data.classes))
    return supervised_task(model, data, lambda x, target: (x, target))
"""
USE = """
import json, shutil, sys
from pathlib import Path
from playwright.sync_api import sync_playwright
from processes import TOKEN, Server
from stepsweep.sweeps.spec.sweep import Spec

with Server(Path(sys.argv[1]), PYTHONPATH=sys.argv[2]) as server, sync_playwright() as playwright:
    results = server.client.run({"task": {"model": "bottleneck", "data": "digits", "neck": 9}, "optimizers": ["adam"],
                                 "lr": 0.01, "seeds": 1, "steps": 100})
    chromium = {"executable_path": shutil.which("chromium"), "args": ["--disable-background-networking"]}
    page = playwright.chromium.launch(**chromium).new_page()
    page.set_extra_http_headers({"Authorization": f"Bearer {TOKEN}"})
    tasks = page.request.get(f"{server.url}/api/v1/tasks", headers={"Authorization": f"Bearer {TOKEN}"}).json()
    page.goto(f"{server.url}/new")
    page.select_option('[data-field="task.model"]', "bottleneck")
    page.wait_for_selector('[data-field="task.neck"]', state="attached")
    keys = Spec.model_json_schema()["$defs"]["TaskSpec"]["properties"]
    print(json.dumps([results.methods[0].best, tasks["models"][0], keys["neck"]]))
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_new_model_trains_and_shows_in_the_form_the_schema_and_the_api(tmp_path):
    tree = tmp_path / "tree/stepsweep"
    for folder in ("optimizers", "sweeps", "workers", "service"):
        shutil.copytree(ROOT / folder, tree / folder)
    (tree / "__init__.py").touch()  # So that the copy hides the installed package.
    (tree / "sweeps/models/bottleneck.py").write_text(DEFINITION)
    (tree / "workers/models/bottleneck.py").write_text(BUILDER)
    listed = tree / "sweeps/models/__init__.py"
    listed.write_text(listed.read_text().replace("BUILT_IN = [", 'BUILT_IN = ["bottleneck", '))
    path = os.pathsep.join([str(tree.parent), str(ROOT / "tests/support")])
    command = [sys.executable, "-P", "-c", USE, tmp_path / "home", path]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    loss, model, key = json.loads(done.stdout)
    assert loss < 0.5
    assert (model["name"], model["summary"], "neck" in model["keys"]) == ("bottleneck", "Two linear layers", True)
    assert (key["default"], key["description"]) == (2, "The width of the one hidden layer.")


def test_the_manuals_table_has_each_models_keys_and_defaults():
    rows = {
        line.split("`")[1]: line for line in (ROOT / "docs/spec.md").read_text().splitlines() if line.startswith("| `")
    }
    for name, model in MODELS.items():
        assert f"{model.steps:,}, {model.batch_size if model.inputs != 'none' else '–'}, {model.seeds} |" in rows[name]


def test_an_unknown_model_is_an_error():
    with pytest.raises(InputError, match="did you mean 'resnet18'"):
        definition_of("resnet19")
