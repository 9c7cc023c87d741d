"""One suite for every rule, through the drop-in class."""

import copy
import io
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stepsweep.optimizers import KATE, RULES, optimizer_class, rule
from stepsweep.optimizers.jit.switch import torch_operators_only
from stepsweep.optimizers.update import update
from stepsweep.optimizers.variant import variant_of

every_rule = pytest.mark.parametrize("name", RULES)

LIKE_TORCH = [
    ("sgd", torch.optim.SGD, {}),
    ("sgd", torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1}),
    ("sgd", torch.optim.SGD, {"momentum": 0.8, "nesterov": True}),
    ("adagrad", torch.optim.Adagrad, {}),
    ("adagrad", torch.optim.Adagrad, {"eps": 1e-3, "weight_decay": 0.1}),
    ("rmsprop", torch.optim.RMSprop, {}),
    ("rmsprop", torch.optim.RMSprop, {"alpha": 0.9, "momentum": 0.5, "centered": True}),
    ("adam", torch.optim.Adam, {}),
    ("adam", torch.optim.Adam, {"weight_decay": 0.1, "eps": 1e-4}),
    ("adamw", torch.optim.AdamW, {}),
]


def weights(dtype=torch.float64, device="cpu"):
    generator = torch.Generator().manual_seed(0)
    made = [torch.randn(shape, generator=generator) for shape in [(37,), (5, 3), (4, 3, 2, 2), (), (6, 4)]]
    made[2] = made[2].contiguous(memory_format=torch.channels_last)
    made[4] = made[4].t()
    return [each.to(device, dtype).requires_grad_() for each in made]


def train(optimizer, steps=range(25)):
    tensors = [each for group in optimizer.param_groups for each in group["params"]]
    for step in steps:
        optimizer.zero_grad()
        sum(((each - step % 3) ** 2).sum() for each in tensors).backward()
        optimizer.step()
    return torch.cat([each.detach().flatten().cpu() for each in tensors])


def follow(optimizer_type, gradients, **options):
    w = torch.ones(1, dtype=torch.float64, requires_grad=True)
    optimizer, path = optimizer_type([w], **options), []
    for gradient in gradients:
        w.grad = torch.tensor([gradient], dtype=torch.float64)
        optimizer.step()
        path.append(w.item())
    return path


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("name", "reference", "options"), LIKE_TORCH)
def test_equals_torch(name, reference, options, dtype):
    ours = train(optimizer_class(RULES[name])(weights(dtype), lr=0.02, **options))
    tolerance = 1e-12 if dtype == torch.float64 else 2e-5
    torch.testing.assert_close(ours, train(reference(weights(dtype), lr=0.02, **options)), rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"eta": 0, "delta": 0}, [0.95, 0.9719089023, 0.9719089023, 0.961271105282]),
        ({"eta": 0.5, "delta": 1}, [0.933067197877, 0.964098842419, 0.964098842419, 0.948853296621]),
    ],
)
def test_kate_follows_the_worked_example(options, expected):
    assert follow(KATE, [2, -1, 0, 0.5], lr=0.1, **options) == pytest.approx(expected, abs=1e-11)


def test_kate_stays_put_until_it_sees_a_gradient():
    assert follow(KATE, [0, 0, 2], lr=0.1, delta=0) == [1, 1, 0.95]


def test_rules_that_torch_lacks():
    def path(name, **options):
        return follow(optimizer_class(RULES[name]), [3, -4], lr=1, **options)

    assert path("sgd_decay") == pytest.approx([-2, -2 + 4 / 2**0.5])
    assert path("adagrad", p=1, delta=1) == pytest.approx([0.25, 0.75])
    first, second = (torch.zeros(1, requires_grad=True) for _ in range(2))
    first.grad, second.grad = torch.tensor([3.0]), torch.tensor([4.0])
    optimizer = optimizer_class(RULES["adagrad_norm"])([{"params": [first]}, {"params": [second]}], lr=1)
    optimizer.step()
    optimizer.step()
    assert [first.item(), second.item()] == pytest.approx([-3 / 5 - 3 / 50**0.5, -4 / 5 - 4 / 50**0.5])


@given(st.lists(st.integers(-50, 50), min_size=1, max_size=8), st.floats(-8, 8))
def test_kate_steps_scale_inversely_with_the_gradient(gradients, decades):
    scale = 10**decades
    plain = follow(KATE, gradients, lr=0.1, delta=0)
    scaled = follow(KATE, [each * scale for each in gradients], lr=0.1, delta=0)
    assert [(w - 1) * scale for w in scaled] == pytest.approx([w - 1 for w in plain], abs=1e-6)


@every_rule
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_resumes_exactly(name, dtype):
    make = optimizer_class(RULES[name])
    unbroken = make(weights(dtype), lr=0.01)
    train(unbroken, range(5))
    saved = io.BytesIO()
    torch.save(unbroken.state_dict(), saved)
    resumed = make(copy.deepcopy(unbroken.param_groups[0]["params"]), lr=5.0)
    resumed.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    assert torch.equal(train(resumed, range(5, 12)), train(unbroken, range(5, 12)))


def test_steps_too_small_for_bfloat16_add_up():
    w = torch.ones(3, dtype=torch.bfloat16, requires_grad=True)
    optimizer = optimizer_class(RULES["sgd"])([w], lr=1e-3)
    for _ in range(500):
        w.grad = torch.ones_like(w)
        optimizer.step()
    assert w.tolist() == [0.5] * 3


@every_rule
def test_sparse_gradients_equal_dense_ones(name):
    def embedding_after_training(sparse):
        torch.manual_seed(0)
        embedding = torch.nn.Embedding(9, 4, sparse=sparse).double()
        optimizer = optimizer_class(RULES[name])(embedding.parameters(), lr=0.1)
        for rows in ([1, 1, 4], [0, 4], [8, 1]):
            optimizer.zero_grad()
            embedding(torch.tensor(rows)).square().sum().backward()
            optimizer.step()
        return embedding.weight

    torch.testing.assert_close(embedding_after_training(True), embedding_after_training(False))


@every_rule
def test_groups_schedulers_closures_and_missing_gradients(name):
    moving, frozen, unused = (torch.ones(3, requires_grad=True) for _ in range(3))
    optimizer = optimizer_class(RULES[name])([{"params": [moving, unused]}, {"params": [frozen], "lr": 0}], lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=0)

    def closure():
        optimizer.zero_grad()
        loss = (moving**2).sum() + (frozen**2).sum()
        loss.backward()
        return loss

    assert optimizer.step(closure).item() == 6
    after_one = moving.detach().clone()
    scheduler.step()
    optimizer.step(closure)
    assert (after_one < 1).all()
    assert torch.equal(moving, after_one)
    assert frozen.tolist() == unused.tolist() == [1, 1, 1]
    assert unused not in optimizer.state


def test_options_for_each_coordinate():
    w = torch.ones(2, dtype=torch.float64, requires_grad=True)
    optimizer = KATE([w], lr=0.1, eta=torch.tensor([0, 0.5]), delta=[torch.tensor([0.0, 1.0])])
    w.grad = torch.full_like(w, 2)
    optimizer.step()
    assert w.tolist() == pytest.approx([0.95, 0.933067197877])


@pytest.mark.parametrize("options", [{"lr": -1}, {"eta": -1}, {"delta": float("nan")}, {"eta": torch.tensor([1, -1])}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        KATE(weights(), **options)


def test_threads_share_a_large_update_without_changing_it():
    def result(threads):
        torch.set_num_threads(threads)
        return train(KATE([torch.linspace(0, 1, 1_000_003).requires_grad_()], lr=0.1), range(2))

    before = torch.get_num_threads()
    assert torch.equal(result(3), result(before))


def test_tracing_finds_unused_state_and_rules_that_skip_zero_gradients():
    def traits(name, **options):
        variant = variant_of(RULES[name], RULES[name].constants([{**RULES[name].defaults, **options}]))
        return variant.state, variant.lazy

    assert traits("sgd") == ((), True)
    assert traits("sgd", momentum=0.9) == (("v",), False)
    assert traits("kate", eta=0.1) == (("s", "m2"), True)
    assert traits("kate", weight_decay=0.1) == (("s", "m2"), False)
    assert traits("rmsprop") == (("square",), False)
    assert traits("adagrad_norm") == ((), True)


def test_a_rule_may_use_comparisons_and_keep_old_values():
    @rule
    def delayed_sign(w, g, last, before_last, *, lr):
        return w - lr * ((before_last > 0) * 1.0 - (before_last < 0) * 1.0), g, last

    assert follow(optimizer_class(delayed_sign), [5, -2, 0, 1, 1], lr=0.5) == [1, 1, 0.5, 1, 1]


def test_a_rule_that_returns_nothing_is_told_what_to_return():
    with pytest.raises(TypeError, match="must return w"):
        follow(optimizer_class(rule(lambda w, g, *, lr: None)), [1], lr=0.5)


def stacked_step(name, device="cpu"):
    generator = torch.Generator().manual_seed(1)
    variant = variant_of(RULES[name], RULES[name].constants([RULES[name].defaults]))
    parameters = [
        {key: torch.rand(3, size, generator=generator).to(device) for key in ("w", "g", *variant.state)}
        for size in [21, 2500, *[5] * 120]
    ]
    per_run = torch.tensor([0.1, 1, 2], dtype=torch.float64, device=device)
    update(variant, parameters, {"lr": per_run, "t": per_run + 3, "g_norm2_sum": per_run}, runs=3)
    return parameters


@every_rule
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.filterwarnings("error")
def test_fused_update_equals_tensor_arithmetic_on_a_stack(name, device):
    with torch_operators_only():
        expected = stacked_step(name)
    torch.testing.assert_close(stacked_step(name, device), expected, rtol=1e-4, atol=1e-5, check_device=False)


@every_rule
@pytest.mark.gpu
def test_gpu_equals_cpu(name):
    make = optimizer_class(RULES[name])
    torch.testing.assert_close(train(make(weights(device="cuda"), lr=0.01)), train(make(weights(), lr=0.01)))


@every_rule
@pytest.mark.gpu
def test_a_step_can_be_captured_as_a_cuda_graph(name):
    def after_five_steps(captures):
        tensors = weights(device="cuda")
        optimizer = optimizer_class(RULES[name])(tensors, lr=torch.tensor(0.01, device="cuda"))
        for each in tensors:
            each.grad = each.detach().sin()
        optimizer.step()
        if captures:
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                optimizer.step()
        for _ in range(4):
            graph.replay() if captures else optimizer.step()
        return tensors

    torch.testing.assert_close(after_five_steps(captures=True), after_five_steps(captures=False), rtol=0, atol=0)


@pytest.mark.gpu
def test_without_nvrtc_the_update_is_unfused_and_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    make = optimizer_class(rule(lambda w, g, *, lr: w - lr * g.tanh()))
    with pytest.warns(RuntimeWarning, match="kernel could not be built"):
        torch.testing.assert_close(train(make(weights(device="cuda"), lr=0.01)), train(make(weights(), lr=0.01)))


def test_kate_imports_neither_ray_nor_the_service():
    code = "import sys; from stepsweep.optimizers import KATE; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True).stdout
    assert "torch" in modules.split()
    assert not {"ray", "fastapi", "stepsweep.service", "stepsweep.workers"} & set(modules.split())


def test_parameters_of_two_types_in_one_update():
    variant = variant_of(RULES["sgd"], RULES["sgd"].defaults)
    parameters = [
        {"w": torch.ones(40, dtype=dtype), "g": torch.ones(40, dtype=dtype)} for dtype in (torch.float64, torch.float32)
    ]
    update(variant, parameters, {"lr": 0.25})
    assert [each["w"].tolist() for each in parameters] == [[0.75] * 40] * 2
