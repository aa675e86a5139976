"""A matrix product whose gradients need no transposing afterwards, as JAX's own do."""

import jax
import jax.numpy as jnp

from agls_jax.networks.conv.chunks import CACHED_VALUES


@jax.custom_vjp
def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    return a @ b


def _backward(saved: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, jax.Array]:
    a, b = saved
    of_a = jnp.einsum("...mn,...kn->...mk", g, b)
    if a.ndim == 3 and g.size <= CACHED_VALUES:
        # XLA would give each of these small products to Eigen, which calls malloc for each. The
        # barrier keeps a transpose of their own, after which they are one call of another library.
        return of_a, (jax.lax.optimization_barrier(g.mT) @ a).mT
    return of_a, jnp.einsum("...mk,...mn->...kn", a, g)


matmul.defvjp(lambda a, b: (a @ b, (a, b)), _backward)
