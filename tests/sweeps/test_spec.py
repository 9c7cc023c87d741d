import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsweep.service.sweeps.actions import make_plan
from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.spec.document import parse_json, parse_yaml, to_yaml
from stepsweep.sweeps.spec.sweep import LogRange, Spec

TASK = "task: {model: logistic, data: synthetic}\n"
BASE = TASK + "optimizers: [kate, adam]\n"


@pytest.fixture
def plan_of(make_direct):
    context = make_direct(is_private=False).context
    return lambda text: make_plan(context, Spec.read(parse_yaml(text.encode())))


@pytest.mark.parametrize("spelling", ["1e-3", "1.0e-3", "1E-3", "0.001", "'1e-3'", "[.001]"])
def test_a_number_is_one_number_however_it_is_spelled(plan_of, spelling):
    plan = plan_of(f"{TASK}optimizers: [{{name: adam, eps: {spelling.strip('[]')}}}]\nlr: {spelling}")
    assert (plan.methods[0].step_sizes, plan.methods[0].options["eps"]) == ([0.001], 0.001)


def test_case_hyphens_and_empty_keys_do_not_matter(plan_of):
    typed = "Task: {Model: Logistic, Data: Synthetic}\nOptimizers: [KATE, Adam]\n"
    typed += "Batch-Size: Full\nsteps: 1e4\nseeds:\nLR: Auto"
    clean = plan_of(BASE + "batch_size: full\nsteps: 10000")
    assert plan_of(typed).model_dump(exclude={"name"}) == clean.model_dump(exclude={"name"})
    assert clean.settings[0].problem.steps == 10_000


def test_defaults_are_resolved(plan_of):
    plan = plan_of(BASE + "epochs: 2")
    assert plan.methods[0].options == {"eta": 0, "delta": "auto", "weight_decay": 0}
    assert (plan.view.metric, plan.seeds, plan.settings[0].problem.steps) == ("train_loss", [0, 1, 2, 3, 4], 200)
    network = plan_of("task: {model: mlp, data: synthetic, validation: 0.1}\noptimizers: [kate]")
    assert network.settings[0].problem.task.classes == ["-1", "1"]
    assert (network.view.metric, network.methods[0].options["delta"]) == ("val_loss", 1e-4)


def test_an_option_axis_multiplies_only_the_methods_that_have_it(plan_of):
    plan = plan_of(BASE + "grid: {optimizer.eta: [0, auto], task.feature_scale: [0, 5]}\nlr: [1, 2]\nseeds: [7]")
    assert [method.label for method in plan.methods] == ["kate"] * 4 + ["adam"] * 2
    assert plan.methods[3].axes == {"task.feature_scale": 5, "optimizer.eta": "auto"}
    assert plan.expected_runs == 12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "lr: []", "lr: List should have at least 1"),
        (BASE + "lr: {min: 1, max: 0.1}", r"lr: min \(1\) must be below max"),
        (BASE + "lr: {min: 0, max: 1}", "lr.min: must be greater than 0"),
        (BASE + "lr: [0.1, -1]", r"lr\[1\]: must be greater than 0"),
        (BASE + "lr: [0.1, 1e-1]", "lr: 0.1 is given twice"),
        (BASE + "lr: .nan", "lr: must be a finite number"),
        (BASE + "lr: true", "lr: must be a number"),
        (BASE + "step: 5", "unknown key 'step'; did you mean 'steps'"),
        (BASE + "steps: 5\nsteps: 6", 'line 4: .*duplicate key "steps"'),
        (BASE + "steps: 5\nSteps: 6", "steps is given twice"),
        (BASE + "steps: 2.5", "steps: must be a valid integer"),
        (BASE + "steps: 5\nepochs: 1", "steps or epochs, not both"),
        (BASE + "seeds: [1, 1]", "seeds: 1 is given twice"),
        (BASE + "batch_size: 5000", "batch_size: 5,000 is more than the 1,000"),
        (BASE + "metric: val_loss", "metric: .*set task.validation"),
        (BASE + "precision: bfloat16", "precision: logistic runs in float64"),
        (BASE + "grid: {task.feature_scal: [1]}", "did you mean 'task.feature_scale'"),
        (BASE + "grid: {task.feature_scale: [1, 1.0]}", "given twice"),
        (BASE + "grid: {batch_size: [0]}", "grid.batch_size: must be greater"),
        (BASE + "grid: {optimizer.etaa: [1]}", "did you mean 'eta'"),
        (
            BASE + "search: {trials: 5, space: {beta1: {min: 0, max: 2}}}",
            "search.space.beta1: must be at least 0 and below 1",
        ),
        (TASK + "optimizers: [kate, KATE]", r"optimizers\[1\].label: two methods are called 'kate'"),
        (TASK + "optimizers: [adagard]", "did you mean 'adagrad'"),
        (TASK + "optimizers: [{name: kate, detla: 1}]", "did you mean 'delta'"),
        (TASK + "optimizers: [{name: adam, eps: [1, 2]}]", "grid: {optimizer.eps"),
        (TASK + "optimizers: [{name: kate, eta: [1, 2]}]", "one value for each column"),
        (TASK + "optimizers: ['os:system']", "only plug-ins that its operator installed"),
        ("task: {model: logistc, data: digits}\noptimizers: [sgd]", "task.model: .*did you mean 'logistic'"),
        ("task: {model: logistic, data: haert}\noptimizers: [sgd]", "task.data: .*did you mean 'heart'"),
        (
            "task: {model: logistic, data: /etc/hostname}\noptimizers: [sgd]",
            "neither a file beside the spec nor an upload",
        ),
        ("task: {model: logistic, data: diabetes}\noptimizers: [sgd]", "model: linear"),
        ("task: {model: quadratic, hidden: 3}\noptimizers: [sgd]", "task.hidden: does not apply to quadratic"),
        ("task: {model: cnn, data: synthetic}\noptimizers: [sgd]", "needs a column of images"),
        ("task: {model: mlp, data: digits}\noptimizers: [{name: kate, delta: auto}]", "linear models only"),
        (TASK, "optimizers: is required"),
        ("", "expected a mapping"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_bad_specs_name_the_field_and_the_cause(plan_of, text, message):
    with pytest.raises(InputError, match=message):
        plan_of(text)


ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(ALIASES, "more than 50,000 values", id="aliases"),
        pytest.param("a: &a [*a]", "refers to itself", id="cycle"),
        pytest.param("[" * 100_000, "nested", id="depth"),
        pytest.param("#" * 300_000, "larger than 256 KB", id="size"),
        pytest.param(BASE + "lr: {min: 1, max: 2, points: 10000}\nseeds: 10000", "the limit is 100,000", id="runs"),
        pytest.param(
            BASE + f"grid: {{batch_size: {list(range(1, 999))}, task.data_seed: {list(range(999))}}}",
            "combinations",
            id="grid",
        ),
    ],
)
def test_limits(plan_of, text, message):
    with pytest.raises(InputError, match=message):
        plan_of(text)


@pytest.mark.parametrize(
    "text", [b'{"a": 1, "a": 2}', b"[" * 100_000, b'{"a": "\\u0000"}', b'{"a": "\\ud800"}', b"\xff"], ids=range(5)
)
def test_bad_json(text):
    with pytest.raises(InputError):
        parse_json(text)


@given(st.integers(-300, 290), st.integers(1, 10), st.integers(2, 200))
def test_a_range_has_its_ends_and_no_repeats(low, decades, points):
    values = LogRange(min=10.0**low, max=10.0 ** (low + decades), points=points).values()
    assert (len(values), values[0], values[-1]) == (points, 10.0**low, 10.0 ** (low + decades))


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1), st.floats(1e-300, 1e300))
def test_a_spec_survives_being_written_as_yaml(name, lr):
    document = {"name": name, "lr": [lr], "task": {"model": "2027-01-02"}}
    assert parse_yaml(to_yaml(document).encode()) == document
