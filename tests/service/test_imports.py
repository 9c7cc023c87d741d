"""`past_runs/` holds what Optuna 5.1, Ray Tune 2.61 and MLflow 3.19 exported of one search: `loss_at`, NaN above a
step size of 0.5, and a crash of adam's seed 1 at 0.01 after its first report."""

import io
import math
from pathlib import Path

import pandas as pd
import pytest
from apis import api_of, refusal
from places import DATA, needs_data
from processes import TOKEN

from stepsweep.service import Client
from stepsweep.sweeps.errors import InputError

EXPORTS = Path(__file__).parent / "past_runs"
LRS = [1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0]
COLUMNS = {"lr": "lr", "metric": "val_loss", "method": "optimizer", "seed": "seed"}


def loss_at(lr, optimizer, seed):
    return math.nan if lr > 0.5 else 1 + 0.05 * (math.log10(lr) + {"adam": 3, "sgd": 1.5}[optimizer]) ** 2 + seed / 500


def wandb_runs():
    for optimizer, lr, seed in ((name, lr, seed) for name in ("adam", "sgd") for lr in LRS for seed in (0, 1)):
        crashed, loss = (optimizer, lr, seed) == ("adam", 1e-2, 1), loss_at(lr, optimizer, seed)
        config = {"lr": lr, "optimizer": optimizer, "seed": seed, "model": {"widths": [8, 8]}}
        summary = {"val_loss": 1.25 if crashed else "NaN" if math.isnan(loss) else loss, "_step": 2, "norm": math.inf}
        yield {"name": f"run-{lr}", "state": "crashed" if crashed else "finished", "config": config, "summary": summary}


def wandb_table():
    rows = [
        {"Name": run["name"], "State": run["state"], "Notes": "-", **run["config"], **run["summary"]}
        for run in wandb_runs()
    ]
    return pd.DataFrame(rows).to_csv(index=False, quoting=1).encode()


@pytest.fixture
def served(make_direct):
    with api_of(make_direct(is_private=False, token=TOKEN, max_runs=2000)) as client:
        yield client


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEPSWEEP_HOME", str(tmp_path_factory.mktemp("importing")))
        with Client() as private:
            yield private


def import_file(api, content, **given):
    response = api.post("sweeps/import", params=given, content=content)
    assert response.status_code == 201, response.text
    return response.json(), api.get(f"sweeps/{response.json()['id']}/results").json()


def assert_is_the_search(sweep, results):
    assert [sweep["progress"][name] for name in ("finished", "diverged", "failed", "reused")] == [19, 4, 1, 0]
    adam = next(method for method in results["methods"] if method["label"] == "adam")
    assert [point["score"] for point in adam["curve"]] == pytest.approx([1.201, 1.051, 1.001, 1.05, 1.201, 1.6145])
    assert (adam["best_lr"], results["metric"]) == (1e-3, "val_loss") and "incomplete" in adam["flags"]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param((EXPORTS / "tune.csv").read_bytes(), id="Ray Tune"),
        pytest.param((EXPORTS / "mlflow.csv").read_bytes(), id="MLflow"),
        pytest.param(pd.read_csv(EXPORTS / "mlflow.csv", dtype={"params.lr": str}).to_parquet(), id="MLflow's Parquet"),
        pytest.param(wandb_table(), id="W&B's table"),
        pytest.param(pd.DataFrame(wandb_runs()).to_csv().encode(), id="W&B's API"),
    ],
)
def test_every_trackers_export_gives_the_same_sweep(served, content):
    assert_is_the_search(*import_file(served, content, **COLUMNS))


def test_a_random_search_from_optuna(served):
    content, given = (EXPORTS / "optuna.csv").read_bytes(), {"lr": "lr", "metric": "value", "method": "optimizer"}
    suggested = served.post("sweeps/import/columns", content=content).json()["suggested"]
    assert suggested == {"lr": "params_lr", "metric": "value", "method": "params_optimizer"}
    sweep, results = import_file(served, content, **given, empty_diverged=True)
    assert sweep["progress"]["failed"] == 1 and "the state 'pruned'" in " ".join(results["notes"])
    best = {method["label"]: math.log10(method["best_lr"]) for method in results["methods"]}
    assert best == pytest.approx({"adam": -3, "sgd": -1.5}, abs=0.35)


@pytest.mark.slow
def test_an_imported_sweep_has_every_view_and_cannot_be_trained(api):
    sweep, results = import_file(api, wandb_table(), **COLUMNS, filename="<b>runs.csv")
    url = f"sweeps/{sweep['id']}"
    assert (sweep["name"], sweep["state"], sweep["verdict"]) == ("<b>runs", "finished", results["verdict"])
    runs = pd.read_csv(io.BytesIO(api.get(f"{url}/export").content))
    assert runs.status.value_counts().to_dict() == {"finished": 19, "diverged": 4, "failed": 1}
    (failed,) = api.get(f"{url}/runs", params={"status": "failed"}).json()["items"]
    assert failed["error"] == "Row 8 of <b>runs.csv has the state 'crashed'."
    assert api.get(f"{url}/results", params={"aggregate": "median"}).json()["notes"] == results["notes"]
    for path in ("", "/runs", f"/runs/{failed['id']}", "/details", "/transfer"):
        page = api.get(f"http://testserver/{url}{path}")
        assert page.status_code == 200 and "<b>" not in page.text
    assert api.get(f"{url}/compare/{sweep['id']}").status_code == 200
    assert "imported" in refusal(api.post(f"{url}/retry"), 409)
    assert "imported" in refusal(api.post(f"{url}/extend", json={"seeds": 3}), 409)


def test_what_is_refused_leaves_no_sweep(served):
    def refused(content, **given):
        return refusal(served.post("sweeps/import", params={"lr": "lr", "metric": "loss"} | given, content=content))

    assert "2,001 rows; the limit is 2,000" in refused(b"lr,loss\n" + b"0.1,2\n" * 2001)
    assert "did you mean 'loss'" in refused(b"lr,loss\n0.1,2\n", metric="los")
    assert "within: must be greater" in refused(b"lr,loss\n0.1,2\n", within=-1)
    assert "row 1 cannot be read as a mapping" in refused(b"lr,loss,config\n0.1,2,{open('x')}\n")
    assert refused(b"")
    assert served.get("sweeps").json()["total"] == 0


def test_data_frames_of_any_shape(client):
    frame = pd.DataFrame(wandb_runs())
    flat = pd.json_normalize(list(wandb_runs())).set_index(["config.optimizer", "config.lr"])
    for runs in (frame, flat, list(wandb_runs())):
        sweep = client.import_runs(runs, **COLUMNS)
        assert_is_the_search(sweep.model_dump(), client.results(sweep.id).model_dump())
    with pytest.raises(InputError, match="cannot read"):
        client.import_runs("no-such-file.csv", **COLUMNS)


def test_optunas_own_frame(client):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.GridSampler({"lr": LRS[:-1]}, seed=0))
    study.optimize(lambda trial: loss_at(trial.suggest_float("lr", 1e-5, 1), "adam", 0))
    for frame in (study.trials_dataframe(), study.trials_dataframe(multi_index=True)):
        assert client.results(client.import_runs(frame, "lr", "value").id).methods[0].best_lr == 1e-3


@needs_data
def test_the_step_law_runs_give_their_authors_law(client):
    given = {"axes": ["N", "D"], "best_over": "bs", "within": 0.01}
    results = client.results(client.import_runs(DATA / "results/steplaw-dense.csv", "lr", "smooth loss", **given).id)
    found = {(each.axes["N"], each.axes["D"]): each for each in results.methods}
    assert len(results.settings) == 17
    for point, best, best_lr, good_decades in [
        ((214_663_680, 4e9), 2.6214, 0.002762, 0.83),
        ((214_663_680, 1e11), 2.3420, 0.007812, 1.31),
        ((1_073_741_824, 2e10), 2.2255, 0.001381, 1.10),
    ]:
        assert (round(found[point].best, 4), found[point].best_lr) == (best, best_lr)
        assert round(found[point].good_decades, 2) == good_decades
    size, tokens = results.transfer[0].exponents.values()
    assert (size.value, tokens.value) == pytest.approx((-0.77, 0.24), abs=0.02)
    assert size.interval[0] < -0.713 < size.interval[1] and tokens.interval[0] < 0.307 < tokens.interval[1]
    (predicted,) = client.predict(results.id, {"N": 7e9, "D": 1.4e11}).methods
    assert predicted.interval[0] < predicted.lr < predicted.interval[1]
    assert predicted.beyond == pytest.approx({"N": 6.52, "D": 1.4}, abs=0.01)
