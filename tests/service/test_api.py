import csv
import io
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import pandas as pd
import pytest
from apis import api_of, refusal
from processes import TOKEN
from specs import SMALL
from sqlalchemy import select

from stepsweep.service.db.models import TokenRow
from stepsweep.service.dispatch.packs import store_report


def submitted(api, **changes):
    response = api.post("sweeps", json=SMALL | changes)
    assert (response.status_code, response.json()["state"]) == (201, "queued")
    return response.json()["id"]


def every_route(api):
    from fastapi.routing import iter_route_contexts

    routes = [(method, route.path) for route in iter_route_contexts(api.app.routes) for method in route.methods]
    assert len(routes) > 40
    return [(method, "http://testserver" + re.sub(r"\{.*?\}", "1", path), path) for method, path in routes]


def test_only_the_health_checks_and_sign_in_are_open(stored):
    for token in (None, "wrong"):
        with api_of(stored, token) as stranger:
            answering = {
                path for method, url, path in every_route(stranger) if stranger.request(method, url).status_code != 401
            }
        assert answering == {"/healthz", "/readyz", "/login"}


def test_a_read_only_token_sees_everything_and_changes_nothing(api, stored):
    token = api.post("tokens", json={"name": "guest", "read_only": True}).json()["token"]
    with api_of(stored, token) as guest:
        refused = {
            (method, path) for method, url, path in every_route(guest) if guest.request(method, url).status_code == 403
        }
    assert refused == {(method, path) for method, _, path in every_route(api) if method != "GET"} | {
        ("GET", "/api/v1/tokens")
    }


def test_tokens_are_named_hashed_and_revocable(api, stored):
    token = api.post("tokens", json={"name": "ml/team"}).json()["token"]
    assert "is taken" in refusal(api.post("tokens", json={"name": "ml/team"}), 409)
    with stored.context.database.read() as session:
        assert token not in str(session.execute(select(TokenRow.__table__)).all())
    with api_of(stored, token) as member:
        assert member.get(f"sweeps/{submitted(member)}").json()["owner"] == "ml/team"
        refusal(member.post("tokens", json={"name": "another"}), 403)
        assert api.delete("tokens/ml/team").status_code == 204
        assert "revoked" in refusal(member.get("sweeps"), 401)


def test_a_cookie_changes_nothing_from_another_site(stored):
    with api_of(stored, None) as browser:
        signed_in = browser.post(
            "http://testserver/login", headers={"Authorization": f"Bearer {TOKEN}", "Stepsweep-Page": "1"}
        )
        assert {"httponly", "samesite=strict"} <= set(signed_in.headers["set-cookie"].lower().split("; "))
        assert browser.get("sweeps").status_code == 200
        refusal(browser.post("sweeps", json=SMALL), 403)
        assert browser.post("sweeps", json=SMALL, headers={"Stepsweep-Page": "1"}).status_code == 201


def test_yaml_json_and_idempotency(api):
    yaml = "task: {model: logistic, data: digits}\noptimizers: [Adam]\nlr: 1e-3"
    first, again = (api.post("sweeps", content=yaml, headers={"Idempotency-Key": "k"}).json()["id"] for _ in range(2))
    assert (first, api.get("sweeps").json()["total"]) == (again, 1)
    assert "different spec" in refusal(api.post("sweeps", json=SMALL, headers={"Idempotency-Key": "k"}))
    assert api.post("sweeps/check", content=yaml).json()["runs"] == 5
    assert "no dispatcher" in api.get(f"sweeps/{first}").json()["waiting"]


def test_a_wide_tables_columns_are_listed_once(api):
    header = ",".join(f"gene{at}" for at in range(300))
    rows = "".join(",".join(str(row * at % 7) for at in range(300)) + f",{row % 2}\n" for row in range(20))
    api.post("datasets?name=wide", content=f"{header},label\n{rows}")
    spec = SMALL | {"task": {"model": "logistic", "data": "wide"}, "grid": {"batch_size": [1, 2, 3]}}
    for answer in (api.post("sweeps/check", json=spec), api.get(f"sweeps/{submitted(api, **spec)}/spec")):
        assert (answer.text.count("gene299"), answer.json()["same_columns_as"]) == (1, {"1": 0, "2": 0})


def test_refusals_name_their_cause(api):
    assert refusal(api.post("sweeps", json=SMALL | {"lr": [0]})) == "lr[0]: must be greater than 0, not 0"
    assert "256 KB" in refusal(api.post("sweeps", content=iter([b"#" * 100_000] * 3)), 413)
    assert "no sweep 'nope'" in refusal(api.get("sweeps/nope/results"), 404)
    assert refusal(api.get("sweeps", params={"limit": 0})).startswith("limit: must be")
    assert "did you mean 'train_loss'" in refusal(api.get(f"sweeps/{submitted(api)}/results?metric=trainloss"))
    assert "NUL" in refusal(api.get("sweeps?search=%00"))


def test_the_queue_has_a_limit(make_direct):
    with api_of(make_direct(token=TOKEN, max_unfinished_sweeps=1)) as api:
        submitted(api)
        assert "unfinished sweeps" in refusal(api.post("sweeps", json=SMALL), 429)


def test_a_sweeps_states(api, stored):
    sweep_id = submitted(api)
    steps = [
        ("retry", 409),
        ("pause", "paused"),
        ("resume", "queued"),
        ("cancel", "cancelled"),
        ("resume", 409),
        ("retry", "queued"),
    ]
    for action, expected in steps:
        response = api.post(f"sweeps/{sweep_id}/{action}")
        assert response.json().get("state", response.status_code) == expected
    stored.finish(sweep_id)
    assert "finished" in refusal(api.post(f"sweeps/{sweep_id}/cancel"), 409)
    messages = [event["message"].split()[0] for event in api.get(f"sweeps/{sweep_id}/events").json()]
    assert messages == ["Submitted", "Paused", "Resumed", "Cancelled", "Retried", "Planned", "Finished."]
    assert api.delete(f"sweeps/{sweep_id}").status_code == 204
    refusal(api.get(f"sweeps/{sweep_id}/results"), 404)


def test_partial_results_and_other_views(api, stored):
    sweep_id = submitted(api)
    order = stored.next_order(sweep_id)
    store_report(stored.context, sweep_id, stored.train(replace(order, packs=order.packs[:1])), stored.worker)
    kate, sgd = api.get(f"sweeps/{sweep_id}/results").json()["methods"]
    assert ([point["runs"] for point in kate["curve"]], sgd["curve"]) == ([1] * 4, [])
    assert "incomplete" in kate["flags"]
    usual = stored.finish(sweep_id).methods[0]
    assert api.get(f"sweeps/{sweep_id}/results?tolerance=0.5").json()["methods"][0]["good_decades"] > usual.good_decades
    assert api.get(f"sweeps/{sweep_id}/results?metric=train_accuracy").json()["methods"][0]["best"] > 0.9


def test_listing_searching_and_paging(api, stored):
    ids = [submitted(api, name=name) for name in ("50% done", "Alpha", "alphabet")]
    stored.finish(ids[1])

    def found(**query):
        return [each["id"] for each in api.get("sweeps", params=query).json()["items"]]

    assert (found(), found(limit=1, offset=1), found(state="finished")) == (ids[::-1], [ids[1]], [ids[1]])
    assert (found(search="ALPHA"), found(search="%")) == (ids[:0:-1], ids[:1])
    page = api.get(f"sweeps/{ids[1]}/runs?method=1&lr=0.01&limit=2&offset=2").json()
    assert (page["total"], [(run["label"], run["seed"]) for run in page["items"]]) == (3, [("sgd", 2)])


def test_extreme_numbers_are_the_same_everywhere(api, stored):
    spec = {"task": {"model": "quadratic", "dimension": 1, "mu": 1, "L": 1}, "optimizers": ["sgd"], "steps": 50}
    sweep_id = stored.finish(api.post("sweeps", json=spec | {"lr": [1e-300, 0.999, 3.1, 1e32]}).json()["id"]).id
    runs = json.loads(api.get(f"sweeps/{sweep_id}/runs?curves=true").text, parse_constant=pytest.fail)["items"]
    expected = [(run["lr"], run["final"]["train_loss"]) for run in runs]
    assert expected == [
        (1e-300, 0.5),
        (0.999, pytest.approx(5e-301, rel=1e-9, abs=0)),
        (3.1, pytest.approx(2.1**100 / 2)),
        (1e32, None),
    ]
    rows = list(csv.DictReader(io.StringIO(api.get(f"sweeps/{sweep_id}/export").text)))
    assert [(float(row["lr"]), float(row["train_loss"]) if row["train_loss"] else None) for row in rows] == expected
    frame = pd.read_parquet(io.BytesIO(api.get(f"sweeps/{sweep_id}/export?format=parquet").content))
    assert list(zip(frame.lr, frame.train_loss, strict=True))[:3] == expected[:3]
    assert (
        json.loads(api.get(f"sweeps/{sweep_id}/results").text, parse_constant=pytest.fail)["methods"][0]["best"]
        == expected[1][1]
    )
    assert all("5e-301" in api.get(f"http://testserver/sweeps/{sweep_id}{page}").text for page in ("", "/runs"))


def test_exports_keep_text_as_text(api, stored):
    methods = [{"name": "kate", "label": "=1+1"}, {"name": "sgd", "label": r"<script>\input{x}_%"}]
    sweep_id = stored.finish(
        submitted(api, name='a"b\u2028<i>', optimizers=methods, grid={"batch_size": [5, "full"]})
    ).id
    header, first, *rest = csv.reader(io.StringIO(api.get(f"sweeps/{sweep_id}/export?format=csv").text))
    assert header[:9] == [
        "label",
        "optimizer",
        "lr",
        "seed",
        "status",
        "initial",
        "train_loss",
        "train_accuracy",
        "batch_size",
    ]
    assert (first[0], first[header.index("delta")], len(rest)) == ("'=1+1", "auto", 47)
    latex = api.get(f"sweeps/{sweep_id}/export?format=latex").text
    assert r"\textless{}script\textgreater{}\textbackslash{}input\{x\}\_\%" in latex
    report = api.get(f"sweeps/{sweep_id}/report")
    assert report.headers["content-disposition"] == 'attachment; filename="a-b-i.html"'
    assert r"<script>\input" not in report.text
    drawing = ElementTree.fromstring(api.get(f"sweeps/{sweep_id}/plot").text)
    assert {each["label"] for each in methods} <= set(drawing.itertext())


@pytest.mark.parametrize("chart", ["sensitivity", "aligned", "best-of", "heatmap"])
@pytest.mark.slow
def test_figures(direct, chart):
    direct.context.config.token = TOKEN
    sweep_id = direct.results(**SMALL, grid={"optimizer.eta": [0, 1]}).id
    with api_of(direct) as api:
        for image_format, start in (("svg", b"<svg"), ("png", b"\x89PNG"), ("pdf", b"%PDF")):
            assert api.get(
                f"sweeps/{sweep_id}/plot", params={"chart": chart, "format": image_format}
            ).content.startswith(start)


def test_a_name_means_the_latest_upload_and_a_sweep_keeps_its_own(api, stored):
    def upload(scale):
        rows = "".join(f"{at * scale % 7};{['no', 'yes'][at % 7 > 3]}\n" for at in range(50))
        return api.post("datasets?name=Mine", content="size;label\n" + rows).json()

    first = upload(1)
    assert (first["rows"], first["target"], first["columns"][1]["values"]) == (50, "label", ["no", "yes"])
    task = {"model": "logistic", "data": "mine"}
    old, second, new = submitted(api, task=task), upload(3), submitted(api, task=task)
    versions = [api.get(f"sweeps/{each}/spec").json()["plan"]["settings"][0]["data"] for each in (old, new)]
    assert versions == [[f"mine@{each['hash'][:16]}"] for each in (first, second)]
    assert stored.finish(old).methods[0].best < stored.finish(new).methods[0].best
    assert "built-in" in refusal(api.post("datasets?name=heart", content="a,y\n1,0"))
    assert "upload: line 3 has 3 cells" in refusal(api.post("datasets", content="a,y\n1,0\n1,2,3\n2,1\n3,1"))


def test_an_upload_past_the_limit_leaves_nothing_behind(make_direct):
    direct = make_direct(token=TOKEN, max_upload_mb=1)
    with api_of(direct) as api:
        assert "1 MB" in refusal(api.post("datasets", content=iter([b"1,2\n" * 100_000] * 3)), 413)
    assert [*direct.context.config.folder("uploads").iterdir(), *direct.context.blobs.folder.iterdir()] == []


def test_metrics(api, stored):
    stored.finish(submitted(api))
    text = api.get("http://testserver/metrics").text
    assert 'stepsweep_sweeps{state="finished"} 1.0' in text
    assert 'stepsweep_runs{status="finished"} 24.0' in text
    assert 'stepsweep_request_seconds_count{method="POST",status="201"} 1.0' in text
