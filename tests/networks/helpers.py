import collections
import contextlib
from unittest import mock

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from agls_jax.networks.lowerings import LOWERINGS


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_close(actual, expected, tolerance=1e-4):
    """Checks that no error in an array exceeds `tolerance` times its largest value."""

    def check(path, a, b):
        assert a.shape == b.shape, path
        assert np.abs(np.subtract(a, b)).max() <= tolerance * np.abs(b).max(), path

    jax.tree.map_with_path(check, actual, expected)


def torch_network(name, num_classes, channels=3):
    """Returns the PyTorch reference, with batch norms that are far from doing nothing."""
    torch = pytest.importorskip("torch")
    from benchmarks import torch_networks

    torch.manual_seed(0)
    network = torch_networks.build(name, num_classes, channels).requires_grad_(False)
    for layer in network.children():
        if hasattr(layer, "running_mean"):
            layer.weight.uniform_(0.5, 1.5)[::3] *= -1
            layer.bias.normal_(0, 0.2)
            layer.running_mean.normal_(0, 0.2)
            layer.running_var.uniform_(0.5, 1.5)
    return network.requires_grad_()


def variables_of(network):
    """Returns a copy of a PyTorch reference's state, as our networks hold it."""
    params, batch_stats = {}, {}
    for name, layer in network.named_children():
        state = {key: value.float().numpy().copy() for key, value in layer.state_dict().items()}
        weight = state["weight"]
        if weight.ndim == 1:
            params[name] = {"scale": weight}
            batch_stats[name] = {"mean": state["running_mean"], "var": state["running_var"]}
        else:
            params[name] = {"kernel": weight.transpose(*range(2, weight.ndim), 1, 0)}
        if "bias" in state:
            params[name]["bias"] = state["bias"]
    return {"params": params, "batch_stats": batch_stats}


@contextlib.contextmanager
def recorded_decisions(lowering):
    """Yields a list that gains, for each of our ReLUs, where it is open and what was pooled for it.

    What was pooled is None for a ReLU that follows no max-pool.
    """
    decisions, pooled = [], []
    relu, real = nn.relu, LOWERINGS[lowering]

    def as_torch(x):
        return jnp.moveaxis(x, -1, 1)

    def recording_pool(x, size):
        pooled.append(as_torch(x))
        return real.max_pool(x, size)

    def recording_relu(x):
        decisions.append((as_torch(x > 0), pooled.pop() if pooled else None))
        return relu(x)

    with (
        mock.patch.object(nn, "relu", recording_relu),
        mock.patch.dict(LOWERINGS, {lowering: real._replace(max_pool=recording_pool)}),
    ):
        yield decisions


def forward_with_decisions(reference, images, decisions):
    """Runs a PyTorch reference whose ReLUs and max-pools decide as ours did.

    A value within rounding of zero, or of its window's largest, falls on either side depending on
    the CPU, which changes every gradient below it. A decision that differs by more is an error.
    """
    torch = pytest.importorskip("torch")
    decisions = collections.deque(decisions)

    def tensor(x):
        return torch.tensor(np.asarray(x))

    def gate(x, own_result):
        result = x * tensor(decisions.popleft()[0])
        assert_close({"decision": result.detach().numpy()}, {"decision": own_result.numpy()})
        return result

    class Following(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            x, kwargs = args[0], kwargs or {}
            if function is torch.Tensor.relu_:  # Ours comes after the pool, where there is one.
                return gate(x, x.detach().relu()) if decisions[0][1] is None else x
            if function is torch.nn.functional.max_pool2d:
                pooled = tensor(decisions[0][1])
                _, winners = function(pooled, *args[1:], **{**kwargs, "return_indices": True})
                chosen = x.flatten(2).gather(2, winners.flatten(2)).view(winners.shape)
                return gate(chosen, function(x.detach().relu(), *args[1:], **kwargs))
            return function(*args, **kwargs)

    with Following():
        logits = reference(images)
    assert not decisions
    return logits
