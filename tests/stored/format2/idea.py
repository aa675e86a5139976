import jax


def brier(logits, targets):
    return ((jax.nn.softmax(logits) - targets) ** 2).sum(axis=-1)


def doubt(probabilities):
    return 1 - probabilities.mean(axis=0).max(axis=-1).mean()
