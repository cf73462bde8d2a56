"""The backward passes that are written by hand, against autograd's."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from bevinstructor.models.loss import summed_nll
from bevinstructor.models.pointwise import FrozenNorm, gated

EACH_PRECISION = pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.015)])


def check(ours, plain, shapes, dtype, tolerance):
    """Enough rows that a sum kept in bf16 would stop growing."""
    torch.manual_seed(0)
    inputs = [(torch.randn(shape) + 0.5).to(dtype).requires_grad_() for shape in shapes]
    exact = [x.detach().double().requires_grad_() for x in inputs]
    found, expected = ours(*inputs), plain(*exact)
    pull = torch.rand(found.shape).to(found.dtype)
    grads = torch.autograd.grad(found, inputs, pull), torch.autograd.grad(expected, exact, pull.double())
    for one, wanted in [(found, expected), *zip(*grads, strict=True)]:
        assert (one - wanted).norm() < tolerance * wanted.norm()


@EACH_PRECISION
@pytest.mark.parametrize("scales", [True, False])
def test_the_gated_product(scales, dtype, tolerance):
    def ours(gate, up, of_gate=None, of_up=None):
        return gated(F.silu, gate, up, of_gate, of_up)

    def plain(gate, up, of_gate=0, of_up=0):
        return F.silu(gate * (1 + of_gate)) * up * (1 + of_up)

    check(ours, plain, [(2000, 24)] * 2 + [(24,)] * 2 * scales, dtype, tolerance)


@EACH_PRECISION
def test_the_norm(dtype, tolerance):
    weight = torch.linspace(-1, 2, 2000).to(dtype)
    norm = FrozenNorm(SimpleNamespace(weight=weight, variance_epsilon=0.1))
    check(norm, lambda x: F.rms_norm(x, [2000], weight.double(), 0.1), [(3, 5, 2000)], dtype, tolerance)


@EACH_PRECISION
def test_the_loss_over_several_chunks(dtype, tolerance):
    torch.manual_seed(1)
    head, targets = (0.2 * torch.randn(50, 16)).to(dtype), torch.randint(50, (600,))

    def plain(hidden):
        return F.cross_entropy(hidden @ head.double().T, targets, reduction="sum")

    check(lambda hidden: summed_nll(hidden, head, targets), plain, [(600, 16)], dtype, tolerance)
