"""Each of the CPU's tricks against going without, on one core. Times are the process's own, not the clock's."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import nn

from stepsweep.optimizers.jit.switch import torch_operators_only
from stepsweep.workers.allocator import keep_freed_memory
from stepsweep.workers.engines.cpu_tricks import Convolution3x3, product, skip_padding

from .bench import Bench
from .timing import Contender, measure, row


def _convolution() -> Callable[[], Any]:
    layer = Convolution3x3(128, 128).to(memory_format=torch.channels_last)
    images = torch.randn(32, 128, 16, 16).contiguous(memory_format=torch.channels_last).requires_grad_()
    return lambda: layer(images).square().sum().backward()


def _product() -> Callable[[], Any]:
    weights, rows = torch.randn(4 * 128, 784), torch.randn(64, 784)
    return lambda: [product(weights, rows.T) for _ in range(40)]


def _encoder() -> Callable[[], Any]:
    import transformers

    encoder: nn.Module = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, vocab_size=100))
    skip_padding(encoder)
    mask = torch.arange(48) < torch.linspace(6, 48, 16).pow(2).div(48).ceil()[:, None]  # About two fifths are real.
    return lambda: encoder(input_ids=mask.long(), attention_mask=mask).pooler_output.sum().backward()


def cpu_tricks(bench: Bench) -> None:
    torch.set_num_threads(1)
    keep_freed_memory(of_any_size=True)

    def contender(work: Callable[[], Any], context: Any) -> Contender:
        def run() -> tuple[float, None]:
            with context():
                work()
                began = time.process_time()
                work()
            return time.process_time() - began, None

        return run

    works = {
        "Winograd's method: a layer of ResNet18": _convolution,
        "oneDNN's products: the first layer of a stack of MLPs": _product,
        "Skipped padding: a layer of BERT": _encoder,
    }
    for title, make in works.items():
        work = make()
        (ours, _), (theirs, _) = measure(
            contender(work, nullcontext), contender(work, torch_operators_only), repeats=max(7, bench.repeats)
        )
        row(title, "torch's own", ours, theirs, 1)
