import pytest

from agls_jax import InputError, settings
from agls_jax.config import sizing


def sized(examples, side=32, changes=None):
    config = sizing.complete(settings.resolve("fast", changes), examples, side)
    return config.train.epochs, config.train.batch_size, config.agls.max_epochs, config.model.widths


@pytest.mark.parametrize(
    ("examples", "expected"),
    [
        (1, (100, 2, 50, (32, 96, 96))),
        (500, (36, 32, 18, (32, 96, 96))),
        (3_663, (13, 128, 7, (32, 96, 96))),
        (50_000, (8, 512, 4, (64, 256, 256))),
    ],
)
def test_the_rule_is_as_the_docs_state_it(examples, expected):
    assert sized(examples) == expected


@pytest.mark.parametrize(("side", "groups"), [(2, 3), (40, 3), (64, 4), (96, 5), (224, 6)])
def test_each_doubling_of_the_side_adds_a_group(side, groups):
    *_, widths = sized(500, side)
    assert len(widths) == groups and len(set(widths[1:])) == 1


def test_a_given_value_wins():
    given = {"train.epochs": 5, "train.batch_size": 7, "agls.max_epochs": 9, "model.widths": (3,)}
    assert sized(500, 224, given) == tuple(given.values())
    assert sized(500, 32, {"train.epochs": 5})[:3] == (5, 32, 3)


def test_another_network_gets_no_widths():
    assert sized(500, 32, {"model.name": "convnet"}) == (*sized(500)[:3], ())


@pytest.mark.parametrize("name", sorted(settings.presets().keys() - {"fast", "few_labels"}))
def test_no_other_preset_follows_the_data(name):
    config = settings.resolve(name)
    assert sizing.complete(config, 500, 224) == config


def test_the_preset_says_how_to_name_another_source():
    assert settings.resolve("fast:cifar10").data.source == "cifar10"
    with pytest.raises(InputError, match=r"data\.source=svhn"):
        settings.resolve("fast:svhn")
