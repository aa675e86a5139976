import dataclasses
import json
from pathlib import Path

import pytest

from agls_jax import InputError, published, settings, tasks
from agls_jax.config import Config


@pytest.mark.parametrize("name", settings.presets())
def test_every_preset_is_valid_and_survives_json(name):
    config = settings.resolve(name)
    assert settings.resolve(json.loads(json.dumps(dataclasses.asdict(config)))) == config


def test_every_key_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    assert [key for key in settings.flatten(Config()) if f"`{key}`" not in page] == []


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("train.lr_drop_epochs", "(10, 20)", (10, 20)),
        ("train.lr_drop_epochs", "[10]", (10,)),
        ("train.lr_drop_epochs", "10", (10,)),
        ("train.lr_drop_epochs", "", ()),
        ("agls.epsilon", "0.1", 0.1),
        ("agls.epsilon", "hard", "hard"),
        ("study.methods", "crl,ideas/a.py:loss", ("crl", "ideas/a.py:loss")),
        ("study.methods", "crl,mixup", ("crl", "mixup")),
        ("data.train_size", "None", None),
        ("data.train_size", "1e3", 1000),
        ("train.epochs", "None", None),
        ("train.batch_size", "", None),
        ("model.widths", "8,16", (8, 16)),
        ("data.augment", "false", False),
        ("data.source", "it's 007, (a=b)", "it's 007, (a=b)"),
        ("train.learning_rate", "1", 1.0),
    ],
)
def test_overrides_take_their_keys_type(key, text, expected):
    value = settings.flatten(settings.resolve("digits", {key: text}))[key]
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.epocs", 3, "did you mean 'train.epochs'"),
        ("batch_size", 3, "did you mean 'train.batch_size'"),
        ("study.train_size", 50, "did you mean 'study.train_sizes'"),
        ("task", "selective", "--config=selective"),
        ("model.name", "resnet", "did you mean 'resnet18'"),
        ("train.epochs", "2.5", "whole number"),
        ("train.epochs", 0, "at least 1"),
        ("agls.min_epochs", "None", "whole number"),
        ("model.widths", "8,0", "at least 1"),
        ("model.widths", "8,16", "only model.name=fast"),
        ("data.augmentation", "lite", "light"),
        ("train.learning_rate", "nan", "above 0"),
        ("data.augment", "maybe", "True or False"),
        ("ensemble.size", 1, "ensemble.size to 2"),
        ("train.method", "label_smoothing", "agls.epsilon.*task=train"),
        ("train.method", "confidnet", "no prediction.*task=train"),
        ("train.schedule", "cosin", "did you mean 'cosine'"),
        ("train.warmup_epochs", "201", "longer than"),
        ("train.optimizer", (1, 2), "a callable, not a tuple"),
        ("agls.epsilon", "1.5", "from 0 to 1"),
        ("agls.epsilon", "nan", "from 0 to 1"),
        ("agls.epsilon", "hart", "did you mean 'hard'"),
        ("study.shard", 1, "below study.num_shards"),
    ],
)
def test_a_bad_setting_gets_one_line(key, value, message):
    with pytest.raises(InputError, match=message) as caught:
        config = settings.resolve("digits", {key: value})
        tasks.lookup(config)(config)
    assert "\n" not in str(caught.value)


def test_a_bad_preset_is_named(tmp_path):
    with pytest.raises(InputError, match="did you mean 'cifar100'"):
        settings.resolve("configs/cifar1000.py")
    path = tmp_path / "mine.py"
    path.write_text(
        "from agls_jax.configs import digits\n"
        "def get_config():\n    config = digits.get_config()\n    config.train.epocs = 1\n"
    )
    with pytest.raises(InputError, match=r"mine\.py.*epocs"):
        settings.resolve(path)


def test_published_cells_go_only_with_the_published_protocol():
    config = settings.resolve("smoothing:svhn", {"model.name": "wrn22_2", "seed": 4})
    assert published.cells(config, "agls") == {
        "published_accuracy": 0.9122,
        "published_accuracy_spread": 0.0027,
        "published_ecce": 0.0281,
    }
    shorter = settings.resolve(config, {"agls.rounds": 5})
    assert not published.cells(shorter, "agls") and published.cells(shorter, "baseline")
    assert not published.cells(settings.resolve(config, {"train.epochs": 5}), "baseline")
    assert published.cells(settings.resolve("refinement:stl10"), "crl")["published_ece"] == 0.0634
    assert published.cells(settings.resolve("ggde"), "all_diff")["published_p_0.025"] == 0.0007


def test_a_baseline_far_from_the_published_one_gets_a_warning():
    config = settings.resolve("cifar10")
    assert published.baseline_warning(config, 0.845) is None
    assert "77.0% where 85.8% was published" in published.baseline_warning(config, 0.77)


@pytest.mark.parametrize("column", [2, "2"])
def test_a_label_column_is_one_setting_as_a_number_and_as_text(column):
    assert settings.resolve({"data.label_column": column}).data.label_column == "2"
