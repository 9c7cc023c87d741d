"""`KATE.step()` on ResNet18's weights."""

from collections.abc import Callable

import torch
from pytorch_optimizer import Kate

from stepsweep.optimizers import KATE

from .bench import CORES, Bench
from .peers.models import PlainResNet18
from .timing import Contender, measure, row, timed


def stepping(kind: type, **options: object) -> Contender:
    torch.manual_seed(0)
    weights = list(PlainResNet18(3, 10).parameters())
    for weight in weights:
        weight.grad = 0.01 * torch.randn_like(weight)
    optimizer = kind(weights, lr=1e-5, **options)
    optimizer.step()
    return each_call(optimizer.step)


def bare_memory_traffic() -> Contender:
    """What KATE cannot avoid: it reads the gradient, and rewrites the weights and two sums."""
    gradient, *rewritten = torch.ones(4, sum(each.numel() for each in PlainResNet18(3, 10).parameters()))
    return each_call(lambda: [gradient.sum(), *(each.neg_() for each in rewritten)])


def each_call(work: Callable[[], object]) -> Contender:
    ten_calls = timed(lambda: [work() for _ in range(10)])
    return lambda: (ten_calls()[0] / 10, None)


def kate_step(bench: Bench) -> None:
    """Results are not compared: pytorch_optimizer's adds an epsilon at every step, and Adam is another rule."""
    for threads in sorted({1, CORES}):
        torch.set_num_threads(threads)
        peers = stepping(Kate), stepping(torch.optim.Adam, fused=True), bare_memory_traffic()
        ours, other, adam, traffic = measure(stepping(KATE), *peers, repeats=3 * bench.repeats)
        work = f"`KATE.step()` on ResNet18's weights, {threads} thread{'s' * (threads > 1)}"
        row(work, "`pytorch_optimizer.Kate`", ours[0], other[0], 8)
        row(work, "fused `torch.optim.Adam`", ours[0], adam[0], 1 / 1.3)
        row(work, "only reading and writing those arrays", ours[0], traffic[0])
