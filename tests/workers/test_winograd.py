"""The fast 3×3 convolution against torch's own in float64."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import conv2d

from stepsweep.workers.engines.cpu_tricks.winograd import Convolution3x3


@pytest.fixture(autouse=True)
def _one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@given(st.integers(4, 13), st.integers(4, 13), st.sampled_from([16, 48]), st.sampled_from([16, 64]), st.booleans())
def test_outputs_and_gradients(height, width, before, after, channels_last):
    torch.manual_seed(height * width)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    layer = Convolution3x3(before, after).to(memory_format=layout)
    x = torch.randn(33, before, height, width).contiguous(memory_format=layout).requires_grad_()
    fast, exact = layer(x), conv2d(x.double(), layer.weight.double(), padding=1)
    assert "_Convolve" in fast.grad_fn.name()
    error = torch.randn(fast.shape)
    ours, theirs = ((y, *torch.autograd.grad((y * error).sum(), (x, layer.weight))) for y in (fast, exact))
    for one, other in zip(ours, theirs, strict=True):
        assert (one - other).norm() < 3e-6 * other.norm()


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_what_is_not_finite_stays_so_and_in_its_own_image(value):
    x = torch.ones(8, 16, 8, 8)
    x[3, 5, 7, 0] = value
    assert Convolution3x3(16, 16)(x).isfinite().flatten(1).all(1).tolist() == [at != 3 for at in range(8)]
