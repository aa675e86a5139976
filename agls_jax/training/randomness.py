"""Every random draw of training, derived from (seed, purpose, a member's ids, round, epoch).

Nothing depends on a member's place in the stack, so the draws are the same for any stack height,
slicing and device count.
"""

import enum

import jax
import jax.numpy as jnp
import numpy as np

from agls_jax.training.members import Member


class _Purpose(enum.IntEnum):
    INIT = 1
    SHARES = 2
    ORDER = 3
    STEP = 4
    METHOD = 5


def _sequence(member: Member, purpose: _Purpose, *ids: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(member.seed, spawn_key=(purpose, *ids))


def _generator(member: Member, purpose: _Purpose, *ids: int) -> np.random.RandomState:
    # Unlike `Generator`, `RandomState` draws the same numbers in every NumPy version.
    return np.random.RandomState(np.random.PCG64(_sequence(member, purpose, *ids)))


def as_key(words: np.ndarray | jax.Array) -> jax.Array:
    """Turns the two words of `init_key` or `epoch_key` into a JAX key."""
    return jax.random.wrap_key_data(jnp.asarray(words), impl="threefry2x32")


def init_key(member: Member) -> np.ndarray:
    """The key of the member's initial weights."""
    return _sequence(member, _Purpose.INIT, member.init_id).generate_state(2)


def epoch_key(member: Member, round_index: int, epoch: int) -> np.ndarray:
    """The key of an epoch's augmentation, dropout and method; each step folds its number in."""
    return _sequence(member, _Purpose.STEP, member.order_id, round_index, epoch).generate_state(2)


def share(member: Member, examples: int) -> np.ndarray:
    """The rows that the member learns from. Those left over by equal shares go unused."""
    if member.shares == 1:
        return np.arange(examples)
    size = examples // member.shares
    rows = _generator(member, _Purpose.SHARES, member.data_id).permutation(examples)
    return rows[member.share * size : (member.share + 1) * size]


def order(member: Member, rows: np.ndarray, round_index: int, epoch: int) -> np.ndarray:
    """The member's `rows` in the order of one epoch."""
    return _generator(member, _Purpose.ORDER, member.order_id, round_index, epoch).permutation(rows)


def method_draws(member: Member, steps: int, round_index: int, epoch: int) -> np.ndarray:
    """The method's random number for each step of an epoch, `[steps]`."""
    generator = _generator(member, _Purpose.METHOD, member.order_id, round_index, epoch)
    return member.method.draw(generator, steps)
