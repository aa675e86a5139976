import jax
import numpy as np
import pytest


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
