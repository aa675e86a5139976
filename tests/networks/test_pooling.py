import jax
import numpy as np
import pytest

from agls_jax.networks.lowerings import LOWERINGS
from tests.networks.helpers import assert_close, normal

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("height", "width", "size"), [(4, 6, 2), (5, 3, 2), (4, 6, 3), (5, 3, 3), (1, 2, 3)]
)
@pytest.mark.parametrize("lowering", ["cpu", "grouped"])
def test_max_pool_equals_pytorch_even_on_ties(height, width, size, lowering):
    x = normal(3, height, width, 7).round()
    y, pullback = jax.vjp(jax.jit(lambda x: LOWERINGS[lowering].max_pool(x, size)), x)
    g = normal(*y.shape)

    leaf = torch.tensor(x, requires_grad=True)
    expected = torch.max_pool2d(leaf.movedim(3, 1), size, 2, size - 2).movedim(1, 3)
    expected.backward(torch.tensor(g))
    np.testing.assert_array_equal(y, expected.detach())
    assert_close(pullback(g)[0], leaf.grad.numpy(), 1e-6)
