"""`torch.compile` inside a lane's graph, which fuses the many small kernels between a large model's products."""

import torch
from torch import nn

from ..networks.learner import Learner
from ..networks.stacks import Single

# From this many blocks on, compiling one of them for all saves more time than compiling the whole would gain.
_MANY_BLOCKS = 8


def compile_in_place(model: Single, has_many_shapes: bool) -> None:
    """Each shape gets kernels of its own, which then do not depend on what the worker has met before."""
    from torch._dynamo import config

    config.recompile_limit = 64
    lists = [
        each for each in model.learner.modules() if isinstance(each, nn.ModuleList) and len({*map(type, each)}) == 1
    ]
    blocks = max(lists, key=lambda each: sum(weight.numel() for weight in each.parameters()), default=nn.ModuleList())
    if len(blocks) >= (2 if has_many_shapes else _MANY_BLOCKS):
        for block in blocks:
            block.compile(dynamic=False)
    else:
        model.batch_loss = torch.compile(Learner.batch_loss, dynamic=False)


def is_compilers_fault(error: BaseException) -> bool:
    return type(error).__module__.startswith(("torch._dynamo", "torch._inductor", "triton"))
