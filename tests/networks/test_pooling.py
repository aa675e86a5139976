import jax
import jax.numpy as jnp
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
    batch_axis, _, max_pool = LOWERINGS[lowering]

    def pool(x):
        return jnp.moveaxis(max_pool(jnp.moveaxis(x, 2, batch_axis), size), batch_axis, 2)

    x = normal(height, width, 3, 7).round()
    y, pullback = jax.vjp(jax.jit(pool), x)
    g = normal(*y.shape)

    leaf = torch.tensor(x, requires_grad=True)
    expected = torch.max_pool2d(leaf.permute(2, 3, 0, 1), size, 2, size - 2).permute(2, 3, 0, 1)
    expected.backward(torch.tensor(g))
    np.testing.assert_array_equal(y, expected.detach())
    assert_close(pullback(g)[0], leaf.grad.numpy(), 1e-6)
