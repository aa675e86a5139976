"""Other people's saved predictions give the figures that they, or scikit-learn, found for them."""

import json

import pytest

from agls_jax.auditing import posthoc_trials
from agls_jax.main import main


@pytest.fixture
def audit(real_data, monkeypatch, capsys):
    monkeypatch.chdir(real_data / "predictions")

    def run(arguments):
        assert main(["audit", *arguments.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def to_the_digit(value, expected):
    return f"{value:.{len(expected) - 1}f}" == "0" + expected


@pytest.mark.parametrize(
    ("arguments", "figures"),
    [
        ("top1_resnet110_cifar10.csv", "accuracy .9356 ece .047504 mce .295799"),
        ("shaman_test.npz", "accuracy .9355 ece .030306 mce .177763 brier .100813 nll .222930"),
        (
            "netcal_wrn_cifar10.npz",
            "accuracy .9109 ece .053716 classwise_ece .012427 ecce .062054 auroc .914793 "
            "aupr_error .482736 fpr95 .498316 aurc .012710",
        ),
        (
            "netcal_wrn_cifar100.npz",
            "accuracy .7543 ece .058060 ecce .112256 auroc .862019 aurc .072228",
        ),
        ("netcal_lenet_cifar10.npz", "accuracy .5308 ece .107888"),
        (
            "netcal_wrn_cifar10.npz shaman_test.npz",
            "accuracy .9365 member_accuracy .9232 hard_agreement .9076 soft_agreement .892111 "
            "ece .013099",
        ),
        ("torchuq_resnet18_cifar10.pt", "accuracy .9524 ece .02648"),
        ("ferrer_resnet-20_scores.npy --labels=ferrer_resnet-20_targets.npy", "ece .039"),
        ("ferrer_vgg19_bn_scores.npy --labels=ferrer_vgg19_bn_targets.npy", "ece .050"),
        ("recht_30_models_cifar10.npz", "member_accuracy .93084 hard_agreement .91000"),
        ("recht_30_models_cifar10.1.npz", "member_accuracy .85302 hard_agreement .83035"),
    ],
)
def test_known_figures(audit, arguments, figures, monkeypatch):
    if arguments.endswith(".pt"):
        pytest.importorskip("torch")
    monkeypatch.setattr(posthoc_trials, "MAX_TRIAL_EXAMPLES", 200)
    found, words = audit(arguments)["metrics"], figures.split()
    expected = dict(zip(words[::2], words[1::2], strict=True))
    assert {n: found[n] for n, text in expected.items() if not to_the_digit(found[n], text)} == {}


def test_the_published_temperature(audit):
    trial = audit("shaman_test.npz --reference=shaman_calibration.npz")["calibrators"]
    assert (trial["recommended"], round(trial["temperature"], 4)) == ("temperature", 1.4397)
    assert to_the_digit(trial["methods"][1]["ece"], ".01019")


def test_agreement_on_the_line_under_a_real_shift(audit):
    result = audit("recht_30_models_cifar10.1.npz --reference=recht_30_models_cifar10.npz")
    assert to_the_digit(result["estimates"][0]["mean_member_error"], ".0114")
    assert "shifted" in result["warnings"][0]


def test_models_saved_in_different_row_orders_are_refused(audit, capsys):
    models = ("ferrer_resnet-20", "ferrer_vgg19_bn")
    arguments = [part for m in models for part in (f"{m}_scores.npy", f"--labels={m}_targets.npy")]
    assert main(["audit", *arguments]) == 2
    assert "not the same examples" in capsys.readouterr().err
