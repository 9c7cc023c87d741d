"""The example notebook in a real kernel."""

import copy

import pytest
from places import EXAMPLES
from processes import cli, environment


@pytest.mark.slow
def test_the_notebook_runs_and_an_edited_class_is_trained_anew(tmp_path):
    import nbformat
    import torch
    from nbclient import NotebookClient

    notebook = nbformat.read(EXAMPLES / "notebook.ipynb", 4)
    at = next(at for at, cell in enumerate(notebook.cells) if cell.source.startswith("class Net"))
    again = copy.deepcopy(notebook.cells[at : at + 3])
    again[0].source = again[0].source.replace("16", "8")
    for cell in again:
        cell.id += "-again"
    notebook.cells += [*again, nbformat.v4.new_code_cell("client.close()\nprint(results.id)")]
    NotebookClient(notebook, timeout=500).execute(cwd=tmp_path, env=environment(tmp_path / "home"))
    nbformat.write(notebook, tmp_path / "executed.ipynb")

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    *printed, sweep_id = [each.text.strip() for each in outputs if each.get("name") == "stdout"]
    assert printed == ["97 weights", "49 weights"]
    bars, tables = (
        [each.data["text/html"] for each in outputs if each.output_type == kind]
        for kind in ("display_data", "execute_result")
    )
    assert len(bars) == 4 and all('<progress value="1.000">' in each and "failed" not in each for each in bars)
    assert len(tables) == 4 and all("Good decades" in each and "<svg" in each for each in tables)

    assert "Saved kate at step size" in cli(tmp_path / "home", "weights", sweep_id, "kate", cwd=tmp_path).stderr
    assert torch.load(tmp_path / f"{sweep_id}-kate.pt")["layers.0.weight"].shape == (8, 4)
