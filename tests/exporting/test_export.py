import dataclasses
import json
import re
import sys
from pathlib import Path

import jax
import numpy as np
import onnx
import pytest
from PIL import Image
from scipy import special

import agls_jax
from agls_jax import networks
from agls_jax.exporting import ensemble, verification
from agls_jax.inference.embedding import embed
from agls_jax.inference.model import Model
from agls_jax.main import main
from agls_jax.networks import backbones, pretrained
from agls_jax.networks.architecture import Architecture, InputSpec
from agls_jax.networks.classifier import Classifier
from agls_jax.runs import model_files
from tests import tiny

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/stored"
IMAGES = np.load(STORED / "format2/data.npz")["test_images"]
MODULE = f"--module={tiny.__file__}:Net"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.onnx"


def export(workdir, out, *flags):
    return main(["export", str(workdir), f"--out={out}", *flags])


def metadata(path):
    return {each.key: json.loads(each.value) for each in onnx.load(path).metadata_props}


def random_like(shapes):
    """Variables that keep activations near 1, with scales of both signs."""
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        values = 2 * rng.random(leaf.shape, np.float32) - 1
        if path[-1].key == "var":
            return 0.5 + values**2
        return values * (6 / values[..., 0].size) ** 0.5 if values.ndim > 1 else values

    return jax.tree.map_with_path(lambda *each: draw(*each).astype(np.float32), shapes)


def untrained(name, inputs, dtype="float32"):
    architecture = Architecture(
        name, inputs, ("a", 'b "é"', "c"), dtype, 0.1, (4, 8), name == "fast"
    )
    member = random_like(Classifier(architecture, "grouped").abstract_variables)
    variables = jax.tree.map(lambda leaf: leaf[None], member)
    return model_files.StoredModel(
        architecture, variables, 1.0, None, model_files.Reference(True, 0.1, "")
    )


@pytest.mark.parametrize(
    "name",
    [
        *("format1/convnet", "format1/confidnet", "format1/finished"),
        *("format2/fast", "format2/heads", "format2/twelve_bits"),
    ],
)
def test_a_stored_model_gives_its_recorded_answers(name, out, capsys):
    stored, expected = model_files.load(STORED / name), np.load(STORED / f"{name}.predicted.npz")
    assert export(STORED / name, out, *[MODULE] * (stored.architecture.name == "own")) == 0
    onnx.checker.check_model(out, full_check=True)
    meta, printed = metadata(out), capsys.readouterr().out
    (outputs,) = verification.run(out, [np.repeat(IMAGES, meta["channels"], axis=-1)])
    assert list(outputs) == ["probabilities", *["confidence"] * ("confidnet" in name)]
    for key, values in outputs.items():
        np.testing.assert_allclose(values, expected[key], atol=1e-5)
        assert f"Output: {key}, float32" in printed
    assert meta["class_names"] == list("01234")
    assert meta["guaranteed_risk"] == (0.3 if "convnet" in name else None)
    assert ("at most 30% errors" in printed) == ("convnet" in name)
    assert ("only a cutoff" in printed) == ("format2" in name)
    assert ("from 0-4080 to 0-255" in printed) == ("twelve_bits" in name)
    if meta["threshold"] is not None:
        abstain = outputs["probabilities"].max(axis=1) < meta["threshold"]
        np.testing.assert_array_equal(abstain, expected["abstain"])


@pytest.mark.parametrize("name", networks.NETWORKS)
def test_every_network_exports_for_oblong_images(name, out):
    side = max(networks.NETWORKS[name].smallest_image, 6)
    stored = untrained(name, InputSpec("images", (side, side + 3, 3), 255, (0.4,) * 3, (0.2,) * 3))
    out.write_bytes(ensemble.build(stored, None, None)[0].SerializeToString())
    images = verification.samples(stored.architecture.inputs)[1]
    member = jax.tree.map(lambda leaf: leaf[0], stored.variables)
    logits = jax.jit(Classifier(stored.architecture, "grouped").forward)(member, images)[0].logits
    expected = special.log_softmax(np.asarray(logits), axis=1)
    assert np.ptp(expected, axis=0).max() > 1e-3  # The answers depend on the images.
    (outputs,) = verification.run(out, [images])
    np.testing.assert_allclose(np.log(outputs["probabilities"]), expected, atol=2e-5)


def test_a_resnet_backbone_exports(out):
    rng, stored = np.random.default_rng(0), model_files.load(STORED / "format2/heads")
    tensors = {
        pretrained._torch_key(*path[1:]): rng.random(shape[::-1], np.float32) / np.prod(shape[:-1])
        for path, shape in pretrained._shapes().items()
    }
    backbone = backbones._ResNet18("", "", "", 224, 512, jax.tree.map(np.float32, tensors))
    spec = dataclasses.replace(stored.architecture.inputs.backbone, side=17)
    inputs = InputSpec("vectors", (512,), 1, (0.0,) * 512, (1.0,) * 512, backbone=spec)
    stored = untrained("linear", inputs)
    out.write_bytes(ensemble.build(stored, None, backbone)[0].SerializeToString())
    images = rng.integers(256, size=(2, 17, 17, 3), dtype=np.uint8)
    features = np.concatenate([*embed(backbone, images, 17)])
    expected = Model(stored).predict(features).probabilities
    np.testing.assert_allclose(
        verification.run(out, [images])[0]["probabilities"], expected, atol=1e-5
    )


def test_a_model_of_vectors_in_bfloat16_is_held_to_float32_and_says_so(tmp_path, out, capsys):
    inputs = InputSpec("vectors", (24,), 1, (0.5,) * 24, (2.0,) * 24)
    model_files.save(tmp_path, untrained("linear", inputs, "bfloat16"))
    assert export(tmp_path, out) == 0
    printed = capsys.readouterr().out
    assert "Input: features, float32 [batch, 24].\n" in printed
    exact, rounded = map(float, re.findall(r"\d\.\de-\d+", printed))
    assert exact < 1e-6 < rounded and "predicts in bfloat16" in printed
    assert metadata(out) == {
        "class_names": ["a", 'b "é"', "c"],
        "temperature": 1.0,
        "threshold": None,
        "guaranteed_risk": None,
    }


@pytest.mark.parametrize("name", ["fast", "heads"])
def test_the_documented_lines_match_predict_on_files(name, tmp_path, out, monkeypatch, capsys):
    snippet = re.search(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.S)[1]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("photos").mkdir()
    exif, rng = Image.Exif(), np.random.default_rng(0)
    exif[0x0112] = 6  # On its side.
    noise = Image.fromarray(rng.integers(256, size=(9, 9, 3), dtype=np.uint8))
    noise.resize((411, 300)).save("photos/large.jpg", exif=exif)
    noise.resize((5, 7)).save("photos/small.png")
    noise.resize((20, 33)).convert("L").save("photos/grey.png")
    workdir = STORED / "format2" / name
    assert main(["predict", str(workdir), "photos", "--out=expected.npz"]) == 0
    assert export(workdir, out) == 0
    expected = np.load("expected.npz")
    assert len(expected["paths"]) == 3
    for path, probabilities in zip(expected["paths"], expected["probabilities"], strict=True):
        capsys.readouterr()
        exec(snippet.replace("photo.jpg", path), names := {})
        np.testing.assert_allclose(names["probabilities"], probabilities, atol=1e-5)
        assert capsys.readouterr().out.split()[0] == str(probabilities.argmax())


@pytest.mark.parametrize("temperature", [1.0, 0.02], ids=["unsure", "saturated"])
def test_a_wrong_graph_fails_the_check_and_spares_the_older_file(
    temperature, tmp_path, out, monkeypatch, capsys
):
    stored = untrained("linear", InputSpec("vectors", (24,), 1, (0.5,) * 24, (2.0,) * 24))
    head = stored.variables["params"]["head"]
    head["bias"][:] = 0, 0, 20 * temperature if temperature < 1 else 0
    head["kernel"] *= 0.1 * temperature
    stored = dataclasses.replace(stored, temperature=temperature)
    model_files.save(tmp_path / "model", stored)
    assert export(tmp_path, out) == 0
    older, build = out.read_bytes(), ensemble.build
    head["bias"][0, 0] += 0.02 * temperature
    monkeypatch.setattr(ensemble, "build", lambda _, *rest: build(stored, *rest))
    assert export(tmp_path, out) == 2
    gap = float(re.search(r"differs from 'agls predict' by (\S+),", capsys.readouterr().err)[1])
    assert (gap < verification.TOLERANCE) == (temperature < 1)
    assert out.read_bytes() == older and sorted(tmp_path.iterdir()) == [tmp_path / "model", out]


@pytest.mark.parametrize(
    ("activation", "message"),
    [("nn.tanh", "differs from 'agls predict'"), ("jax.numpy.sort", "uses JAX's sort")],
)
def test_a_module_is_held_to_the_one_that_was_trained(activation, message, tmp_path, out, capsys):
    (tmp_path / "net.py").write_text(Path(tiny.__file__).read_text().replace("nn.relu", activation))
    assert export(STORED / "format2/exported", out, f"--module={tmp_path}/net.py:Net") == 2
    assert message in capsys.readouterr().err and not out.exists()


@pytest.mark.parametrize(
    ("name", "file", "flags", "message"),
    [
        ("fast", "model.json", [], "--out must end in .onnx, not model.json"),
        ("stopped", "model.onnx", [], "there is no model"),
        ("exported", "model.onnx", [], "add --module=FILE.py:NAME"),
        ("fast", "model.onnx", [MODULE], "the built-in fast"),
    ],
)
def test_bad_input_is_refused(name, file, flags, message, tmp_path, capsys):
    assert export(STORED / "format2" / name, tmp_path / file, *flags) == 2
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_the_missing_extra_is_named(out, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert export(STORED / "format2/fast", out) == 2
    assert "pip install 'agls_jax[onnx]'" in capsys.readouterr().err


def test_weights_over_2_gb_are_refused_before_any_tracing():
    stored = model_files.load(STORED / "format2/fast")
    huge = {"params": np.broadcast_to(np.float32(0), (3, 2**28))}
    with pytest.raises(agls_jax.InputError, match=r"3\.00 GB"):
        ensemble.build(dataclasses.replace(stored, variables=huge), None, None)
