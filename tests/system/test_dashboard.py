"""The dashboard in real Chromium. Every test also fails on a console error or a request to another host."""

import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from processes import TOKEN, Server, until
from specs import SMALL, lasting

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# To look at the pages, name a folder in TEST_SCREENSHOTS.
SCREENSHOTS = os.environ.get("TEST_SCREENSHOTS")
CURVE_POINT = '[aria-roledescription=point][aria-label*=" at "]'

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("dashboard"),
    pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH"),
]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("served"), slice_seconds=0.3) as started:
        yield started
    assert TOKEN not in started.log.read_text()
    assert "Traceback" not in started.log.read_text()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture
def page(browser, server):
    context, problems = browser.new_context(base_url=server.url, viewport={"width": 1200, "height": 900}), []
    page = context.new_page()
    page.refusals_expected = False
    page.set_default_timeout(20_000)

    def on_console(message):
        if message.type in ("error", "warning") and not (
            page.refusals_expected and re.search(r"status of 4\d\d", message.text)
        ):
            problems.append(message.text)

    page.on("console", on_console)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on(
        "request",
        lambda request: request.url.startswith((server.url, "file:", "data:")) or problems.append(request.url),
    )
    page.goto(f"/login#{TOKEN}")
    page.wait_for_url(f"{server.url}/")
    yield page
    context.close()
    assert problems == []


def look(page, name):
    """Wait for the charts, and check that the page fits its window."""
    expect(page.locator(".chart:not([data-drawn])")).to_have_count(0)
    page.wait_for_timeout(400 if SCREENSHOTS else 0)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not re.search(r"\b(NaN|None|undefined|Infinity)\b", page.inner_text("main").replace("None yet", ""))
    if SCREENSHOTS:
        page.screenshot(path=Path(SCREENSHOTS, f"{name}.png"), full_page=True)


def test_an_empty_service_offers_an_example(page, server):
    for sweep in server.client.sweeps().items:
        server.client.delete(sweep.id)
    page.reload()
    assert "stepsweep" not in page.evaluate("document.cookie")
    look(page, "empty")
    page.get_by_role("button", name="Run an example").click()
    expect(page.locator("h1")).to_contain_text("finished", timeout=120_000)  # The workers are still starting.
    expect(page.locator(".verdict")).to_contain_text("Use kate at a step size of")
    look(page, "sweep")


def test_from_the_form_to_a_run_and_a_figure(page):
    page.refusals_expected = True
    page.get_by_role("link", name="New sweep").click()
    expect(page.locator("#outlook")).to_have_text("About 720 runs over 5 seeds, scored by train_loss.")
    page.get_by_label("Name", exact=True).fill("from the form")
    page.get_by_role("combobox", name="Data").select_option("synthetic")
    page.get_by_role("button", name="Remove adagrad").click()
    page.get_by_label("Add a method").select_option("adamw")
    page.get_by_label("Step sizes").fill("10 to 1")
    expect(page.locator("label:has([aria-invalid]) .mistake")).to_have_text("min (10) must be below max (1)")
    look(page, "new")
    page.get_by_label("Step sizes").fill("1e-4 to 100")
    page.get_by_role("button", name="YAML").click()
    expect(page.get_by_label("Spec as YAML")).to_have_value(re.compile("data: synthetic"))
    page.get_by_label("Spec as YAML").fill(
        page.get_by_label("Spec as YAML").input_value().replace("seeds: 5", "seeds: 3")
    )
    expect(page.locator("#outlook")).to_contain_text("234 runs")
    look(page, "new-yaml")
    page.get_by_role("button", name="Form").click()
    expect(page.get_by_label("Seeds")).to_have_value("3")
    page.get_by_role("button", name="Start sweep").click()
    expect(page.locator("h1")).to_have_text("from the form finished")

    page.get_by_label("Metric").select_option("train_accuracy")
    page.get_by_role("spinbutton", name="Tolerance").fill("0.25")
    page.get_by_role("checkbox", name="Log scale").check()
    expect(page.locator("#downloads-sensitivity a").first).to_have_attribute(
        "href", re.compile("tolerance=0.25&log=true")
    )
    page.reload()
    expect(page.locator(".verdict")).to_contain_text("On train_accuracy")
    expect(page.get_by_role("spinbutton", name="Tolerance")).to_have_value("0.25")
    page.locator('#chart-sensitivity [aria-label^="adamw at 100:"]').first.dispatch_event("click")
    expect(page.locator("#chart-training")).to_contain_text("adamw at 100")
    with page.expect_download() as download:
        page.get_by_label("Download Score against step size as PDF").click()
    assert Path(download.value.path()).read_bytes().startswith(b"%PDF")
    page.get_by_role("link", name="Seed 1").click()
    expect(page.locator("#run h2")).to_contain_text("adamw at step size 100, seed 1")
    look(page, "run")
    for tab in ("Runs", "Details"):
        page.get_by_role("link", name=tab, exact=True).click()
        look(page, tab.lower())


def test_charts_fill_in_and_keep_zoom_and_selection(page, server):
    spec = lasting(0.3, packs=300, optimizers=["kate", "adagrad"], lr={"min": 1e-5, "max": 100, "points": 8})
    sweep_id = server.client.submit(spec).id
    page.goto(f"/sweeps/{sweep_id}")
    chart = page.locator("#chart-sensitivity")
    points, x_axis = chart.locator(CURVE_POINT), chart.locator("[aria-label^=X-axis]").first
    expect(points).to_have_count(16)
    whole = x_axis.text_content()
    chart.locator(".role-legend-label").first.click(force=True)
    chart.hover()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -300)
    page.keyboard.up("Control")
    expect(x_axis).not_to_have_text(whole)
    zoomed, label = x_axis.text_content(), points.first.get_attribute("aria-label")
    expect(points.first).not_to_have_attribute("aria-label", label)
    assert x_axis.text_content() == zoomed
    assert {points.first.get_attribute("opacity"), points.last.get_attribute("opacity")} == {"1", "0.12"}
    look(page, "running")
    for path in ("workers", ""):
        page.goto(f"/{path}")
        look(page, f"{path or 'list'}-busy")
    page.goto(f"/sweeps/{sweep_id}")
    page.on("dialog", lambda dialog: dialog.accept())
    for button, state in (("Pause", "paused"), ("Resume", "queued|running"), ("Cancel", "cancelled")):
        page.get_by_role("button", name=button).press("Enter")
        expect(page.locator("h1 .badge")).to_have_text(re.compile(state))
    page.get_by_role("button", name="Delete").click()
    page.wait_for_url(f"{server.url}/")
    assert sweep_id not in [sweep.id for sweep in server.client.sweeps().items]


TWELVE = [
    *["kate", "sgd", "sgd_decay", "adagrad", "adagrad_norm", "rmsprop", "adam", "adamw"],
    *({"name": "sgd", "label": f"heavy-{m}", "momentum": m} for m in (0.5, 0.8, 0.9, 0.99)),
]
UNUSUAL = {
    "all-diverged": (
        {"task": {"model": "linear", "data": "diabetes"}, "optimizers": "sgd", "lr": [1e3, 1e6]},
        "Every run diverged",
    ),
    "one-seed": ({"seeds": 1}, "Intervals need at least three seeds"),
    "one-step-size": ({"lr": 1}, "no range to measure"),
    "twelve-methods": (
        {"optimizers": TWELVE, "lr": "auto", "task": {"model": "linear", "data": "diabetes"}},
        "heavy-0.99",
    ),
    "grid": (
        {"grid": {"task.feature_scale": [0, 2, 4], "optimizer.eta": [0, "auto"]}, "lr": "auto"},
        "Across the grid",
    ),
    "search": (
        {"search": {"trials": 16, "space": {"weight_decay": {"min": 1e-8, "max": 1}}}, "lr": "auto"},
        "Importance",
    ),
    "failed": (
        {"task": {"model": "quadratic", "mu": 1e308, "L": 1e308, "dimension": 9}},
        "not finite before the first step",
    ),
    "stretches": (
        {
            "metric": "train_accuracy",
            "within": 0.02,
            "lr": {"min": 1e-6, "max": 1e4, "points": 21},
            "batch_size": "full",
        },
        "within 2% of the best score",
    ),
    "markup": (
        {"name": "<script>alert(1)</script>", "optimizers": [{"name": "kate", "label": "</script><img src=x>'\""}]},
        "</script><img src=x>",
    ),
}


@pytest.mark.parametrize("case", UNUSUAL)
def test_unusual_sweeps_on_the_page_and_in_the_report(page, server, tmp_path, case):
    changes, words = UNUSUAL[case]
    sweep_id = server.client.wait(server.client.submit(SMALL | {"name": case} | changes).id).id
    (tmp_path / "report.html").write_bytes(server.client.report(sweep_id))
    for name, url in ((case, f"/sweeps/{sweep_id}?log=true"), (f"{case}-report", (tmp_path / "report.html").as_uri())):
        page.goto(url)
        expect(page.locator("main")).to_contain_text(words)
        look(page, name)


def test_a_sweep_with_no_results_yet(page, server):
    blocker = server.client.submit(lasting(300, priority=9)).id
    until(lambda: len(server.busy_workers(blocker)) == 2)
    page.goto(f"/sweeps/{server.client.submit(SMALL | {'reuse': False}).id}")
    expect(page.locator("main")).to_contain_text("higher priority")
    expect(page.locator(".verdict")).to_contain_text("There are no results yet.")
    look(page, "waiting")
    server.client.cancel(blocker)
    expect(page.locator(f"#chart-sensitivity {CURVE_POINT}")).to_have_count(8)


def test_upload_schedule_and_compare(page, server):
    def upload(scale):
        rows = "".join(f"{scale * (at % 9 - 4)};{scale * (at % 5)};{'ab'[at % 9 + at % 4 > 5]}\n" for at in range(200))
        page.goto("/data")
        page.get_by_label("File").set_input_files(
            {"name": "mine.csv", "mimeType": "text/csv", "buffer": f"u;v;label\n{rows}".encode()}
        )
        page.get_by_role("button", name="Upload").click()
        expect(page.locator("main")).to_contain_text("The target is 'label'")

    upload(1)
    look(page, "data")
    page.goto("/new?schedule&data=mine.csv")
    page.get_by_label("Time zone").fill("Europe/Berlin")
    page.get_by_role("button", name="Add schedule").click()
    page.wait_for_url(re.compile("/schedules/"))
    schedule_page = page.url
    for firings, scale in enumerate((1, 1, 1000), 1):
        upload(scale)
        page.goto(schedule_page)
        page.get_by_role("button", name="Run now").click()
        expect(page.locator("#firings .badge:is(.baseline, .unchanged, .worse)")).to_have_count(firings)
    expect(page.locator(".verdict")).to_contain_text("adagrad: the good range was")
    look(page, "schedule")
    page.get_by_label("Cron").fill("30 4 * * 1")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#status")).to_contain_text("30 4 * * 1")
    page.goto("/schedules")
    look(page, "schedules")
    page.goto("/compare")
    for sweep in server.client.sweeps("mine").items[1::-1]:
        page.get_by_label("Sweep to add").select_option(sweep.id)
        page.get_by_role("button", name="Add").click()
    expect(page.locator("main")).to_contain_text("What else differs: data")
    look(page, "compare")


def test_dark_narrow_and_read_only(page, server):
    sweep_id = server.client.run(SMALL | {"lr": "auto", "optimizers": ["kate", "adagrad", "adam", "sgd"]}).id
    page.refusals_expected = True
    page.get_by_label("Switch between light and dark").click()
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url(re.compile("/login"))
    page.goto(f"/sweeps/{sweep_id}")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("unknown or revoked")
    look(page, "login")
    page.get_by_label("Token").fill(server.client.create_token("guest", read_only=True).token)
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_be_visible()
    expect(page.locator("main button")).to_have_count(0)
    look(page, "dark")
    page.goto("/docs")
    look(page, "docs")
    page.set_viewport_size({"width": 380, "height": 800})
    for path in (
        "",
        f"sweeps/{sweep_id}",
        f"sweeps/{sweep_id}/runs",
        f"sweeps/{sweep_id}/details",
        "workers",
        "data",
        "docs",
        "sweeps/gone",
    ):
        page.goto(f"/{path}")
        look(page, "narrow-" + path.replace(sweep_id, "").replace("/", "-"))


def test_past_runs_are_imported_and_predict_a_larger_size(page, tmp_path):
    rows = [
        f"{width},{10 ** (step / 2)},{2 + 0.01 * (step + 2 + 2 * power) ** 2}"
        for power, width in enumerate((10, 100, 1000))
        for step in range(-10, 1)
    ]
    (tmp_path / "past.csv").write_text("\n".join(["<i>width,learning_rate,val_loss", *rows]))
    page.refusals_expected = True
    page.goto("/import")
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "past.csv")
    page.get_by_label("Better is").select_option("lower")
    page.get_by_role("button", name="Import").click()
    expect(page.locator("#alert")).to_contain_text("differ in '<i>width'")
    page.get_by_label("Use of <i>width").select_option("axis")
    look(page, "import")
    page.get_by_role("button", name="Import").dblclick()
    page.get_by_role("link", name="Transfer").click()
    expect(page.locator(".verdict")).to_contain_text("falls as <i>width^-1.00")
    expect(page.locator(".chart svg")).to_have_count(5)
    page.get_by_role("textbox", name="<i>width").fill("1e5")
    expect(page.locator("#prediction")).to_contain_text("100× above")
    expect(page.locator("#prediction td").first).to_have_text("1e-5")
    page.set_viewport_size({"width": 390, "height": 800})
    look(page, "transfer")
    assert page.request.get("/api/v1/sweeps?search=past").json()["total"] == 1


def test_a_suite_shows_each_task_by_its_own_metric_and_a_run_its_norms(page, server, tmp_path):
    (tmp_path / "tale.txt").write_text("Once upon a time there was a tale that began again. " * 40)
    tasks = [
        {"name": "net", "model": "mlp", "data": "synthetic", "validation": 0.2, "metric": "val_accuracy"},
        {"name": "text", "model": "gpt", "data": str(tmp_path / "tale.txt"), "layers": 1, "width": 16, "context": 8},
    ]
    spec = {"tasks": tasks, "optimizers": ["kate", "adamw"], "lr": [1e-3, 1e-2, 0.1, 1], "seeds": 1, "steps": 60}
    sweep_id = server.client.run(spec).id
    page.goto(f"/sweeps/{sweep_id}")
    expect(page.locator("#ranking")).to_contain_text("Target: val_accuracy ≥")
    page.get_by_role("combobox", name="Setting").select_option("1")
    expect(page.locator("#ranking")).to_contain_text("within 1% of the best score")
    expect(page.get_by_role("spinbutton", name="Within")).to_have_value("0.01")
    expect(page.locator("#chart-sensitivity")).to_contain_text("val_loss")
    look(page, "suite")
    page.get_by_role("link", name="Seed 0").click()
    expect(page.locator("main")).to_contain_text(re.compile("val_perplexity.*Gradient norm", re.DOTALL))
    look(page, "norms")
    page.goto(f"/new?clone={sweep_id}")
    expect(page.get_by_label("Spec as YAML")).to_have_value(re.compile("tasks:"))
    expect(page.locator("#outlook")).to_contain_text("scored by val_accuracy and val_loss")
