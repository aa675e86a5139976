"""The rule by which keys that are left automatic follow the size of the train set."""

import dataclasses
import math

from agls_jax.config.keys import Config

FAST_NETWORK = "fast"
SIZED = ("train.epochs", "train.batch_size", "agls.max_epochs", "model.widths")
_FEWEST_EPOCHS, _MOST_EPOCHS = 8, 100
_MANY_EXAMPLES = 20_000


def complete(config: Config, examples: int, side: int) -> Config:
    """Fills them in, for this many train images whose shorter side has this many pixels."""
    train, agls, model = config.train, config.agls, config.model
    epochs = train.epochs or min(max(round(800 / examples**0.5), _FEWEST_EPOCHS), _MOST_EPOCHS)
    batch_size = train.batch_size or 2 ** round(math.log2(2 * examples**0.5))
    if model.name == FAST_NETWORK and not model.widths:
        first, later = (32, 96) if examples < _MANY_EXAMPLES else (64, 256)
        doublings = max(round(math.log2(side / 32)), 0)
        model = dataclasses.replace(model, widths=(first, *[later] * (2 + doublings)))
    return dataclasses.replace(
        config,
        model=model,
        train=dataclasses.replace(train, epochs=epochs, batch_size=batch_size),
        agls=dataclasses.replace(agls, max_epochs=agls.max_epochs or math.ceil(epochs / 2)),
    )
