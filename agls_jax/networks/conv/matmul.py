"""A matrix product whose gradients need no transposing afterwards, as JAX's own do."""

import jax
import jax.numpy as jnp


@jax.custom_vjp
def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    return a @ b


def _backward(saved: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, jax.Array]:
    a, b = saved
    return jnp.einsum("...mn,...kn->...mk", g, b), jnp.einsum("...mk,...mn->...kn", a, g)


matmul.defvjp(lambda a, b: (a @ b, (a, b)), _backward)
