import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from agls_jax.errors import InputError
from agls_jax.predictions import raw, read, read_rivals
from tests.predictions.samples import (
    CONFIDENCE,
    IDS,
    LABELS,
    LOGITS,
    NAMES,
    PREDICTED,
    PROBS,
    SHUFFLE,
    STACK,
    npy,
    npz,
    table,
)


@pytest.mark.parametrize(
    "arrays",
    [
        {"logits": LOGITS, "probs": PROBS, "labels": LABELS},
        {"predictions": LOGITS, "label_ids": LABELS},
        {"predictions": PREDICTED, "Scores": LOGITS, "targets": LABELS},
        {"test_logits": LOGITS, "y_test": LABELS, "features": np.ones((60, 5)), "epoch": 3},
        {"arr_0": LABELS, "arr_1": LOGITS},
        {
            "logits": LOGITS.astype(">f4"),
            "ground_truth": NAMES[LABELS],
            "classes": NAMES.astype("S"),
        },
        {"logits": LOGITS, "labels": LABELS, "paths": IDS.astype(object)},
    ],
)
def test_arrays_are_found_by_their_names(arrays):
    found = read([npz(**arrays)])
    assert (found.kind, found.scores.dtype) == ("logits", np.float32)
    assert_array_equal(found.scores, LOGITS[None])
    assert_array_equal(found.labels, LABELS)


def test_our_own_predictions_of_fewer_images_than_members():
    logits = STACK.swapaxes(0, 1)
    found = read([npz(logits=logits, probabilities=PROBS[:2], paths=IDS[:2], class_names=NAMES)])
    assert_array_equal(found.scores, logits)
    assert (found.class_names, list(found.ids)) == (tuple(NAMES), list(IDS[:2]))


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["0", "2", "1"], LABELS),
        (["0", "2", "1"], np.array(["0", "2", "1"])[LABELS]),
        ([3, 5, 8], np.array([3, 5, 8])[LABELS]),
    ],
)
def test_classes_that_are_named_by_numbers(names, labels):
    assert_array_equal(read([npz(logits=LOGITS, labels=labels, classes=names)]).labels, LABELS)


def test_keys_pick_arrays():
    file = npz(val_logits=STACK[0], val_labels=LABELS, test_logits=STACK[1], test_labels=PREDICTED)
    with pytest.raises(InputError, match="--scores-key"):
        read([file])
    assert_array_equal(read([file], scores_key="val_logits").labels, LABELS)
    assert_array_equal(
        read([file], scores_key="val_logits", labels_key="test_labels").labels, PREDICTED
    )
    with pytest.raises(InputError, match="did you mean 'val_logits'"):
        read([file], scores_key="val_logit")


@pytest.mark.parametrize("name", ["confidence", "scores"])
def test_top1_arrays(name):
    found = read([npz(predictions=PREDICTED, labels=LABELS, **{name: CONFIDENCE})])
    assert found.kind == "top1"
    assert_array_equal(found.predicted, [PREDICTED])
    assert_array_equal(found.confidence, [CONFIDENCE])


@pytest.mark.parametrize(
    "pack",
    [
        lambda x, y: {"logits": x.requires_grad_(), "labels": y, "epoch": 3, "best": None},
        lambda x, y: {"test": {"logits": x.numpy(), "labels": y.tolist()}},
        lambda x, y: (x, y),
        lambda x, y: [y, x],
        lambda x, y: {"outputs": list(x.split(20)), "targets": list(y.split(20))},
        lambda x, y: {"outputs": x.split(25), "targets": y.split(25)},
        lambda x, y: list(zip(x.split(25), y.split(25), strict=True)),
        lambda x, y: [{"logits": a, "label": b} for a, b in zip(x, y, strict=True)],
    ],
)
def test_torch_containers(pack):
    torch = pytest.importorskip("torch")
    torch.save(pack(torch.tensor(LOGITS), torch.tensor(LABELS)), "p.pt")
    found = read(["p.pt"])
    assert_array_equal(found.scores, LOGITS[None])
    assert_array_equal(found.labels, LABELS)


def test_bfloat16_probabilities_in_the_old_torch_format():
    torch = pytest.importorskip("torch")
    torch.save(torch.tensor(PROBS).bfloat16(), "p.pth", _use_new_zipfile_serialization=False)
    found = read(["p.pth"])
    assert found.kind == "probs"
    assert_allclose(found.scores[0], PROBS, rtol=2**-8)


class _MakesAFile:
    def __reduce__(self):
        return Path.touch, (Path("made"),)


@pytest.mark.parametrize("name", ["p.pkl", "p.npy", "p.csv", "p.pt", "objects.npy", "saved.pt"])
def test_no_pickle_is_run(name):
    if name == "saved.pt":
        pytest.importorskip("torch").save(_MakesAFile(), name)
    elif name == "objects.npy":
        np.save(name, np.array([_MakesAFile()]))
    else:
        Path(name).write_bytes(pickle.dumps(_MakesAFile()))
    with pytest.raises(InputError, match=r"np\.savez"):
        read([name])
    assert not Path("made").exists()


def test_without_torch_the_message_says_how_to_convert(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    Path("p.pt").write_bytes(pickle.dumps(1))
    with pytest.raises(InputError, match=r"install torch, or convert .* np\.savez"):
        read(["p.pt"])


@pytest.mark.parametrize("save", [npy, npz])
@pytest.mark.parametrize("size", [0, 3, 20, 300])
def test_a_cut_off_file_is_named(save, size):
    file = Path(save(LOGITS))
    file.write_bytes(file.read_bytes()[:size])
    with pytest.raises(InputError, match=f"{file} is (cut off|empty|not a)"):
        read([file])


def test_a_huge_array_is_refused_from_its_header():
    with open("p.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 1000)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="the limit is 500,000,000"):
        read(["p.npy"])


def test_the_size_limit_is_for_all_files_together(monkeypatch):
    monkeypatch.setattr(raw, "MAX_VALUES", LOGITS.size + 1)
    with pytest.raises(InputError, match=r"p\.npy brings the input to 360 values"):
        read([table("", LOGITS), npy(LOGITS)])


@pytest.mark.parametrize(
    ("name", "message"), [("gone.npz", "no file"), (".", "a folder"), ("p.json", "is JSON")]
)
def test_what_is_not_a_prediction_file(name, message):
    Path("p.json").write_text("[[0.1, 0.9]]")
    with pytest.raises(InputError, match=message):
        read([name])


def test_reading_imports_neither_jax_nor_torch():
    code = (
        "import sys; from agls_jax.predictions import read; read(sys.argv[1:]);"
        "assert not {'jax', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, npy(LOGITS)], check=True)


def test_what_a_runs_model_gives_its_user_is_kept_beside_the_logits():
    ours = {"logits": STACK, "class_names": NAMES, "paths": IDS, "confidence": CONFIDENCE / 2}
    found = read([npz(**ours)])
    assert found.final_probs is None
    assert_array_equal(found.final_confidence, CONFIDENCE / 2)
    file = npz(**ours, probabilities=PROBS, predicted=PREDICTED, abstain=CONFIDENCE < 0.5)
    found = read([file])
    assert_array_equal(found.scores, STACK)
    assert_array_equal(found.final_probs, PROBS)
    assert (found.warnings, found.unused_columns) == ((), ())
    for found in (read([file], scores_key="logits"), read([file, file])):
        assert found.final_probs is None and found.final_confidence is None


def test_a_rivals_final_figures_follow_its_rows_and_classes():
    first = npz(logits=STACK, class_names=NAMES, paths=IDS, name="a.npz")
    second = npz(
        logits=STACK[:, SHUFFLE, ::-1],
        probabilities=PROBS[SHUFFLE, ::-1],
        confidence=CONFIDENCE[SHUFFLE],
        class_names=NAMES[::-1],
        paths=IDS[SHUFFLE],
    )
    found = read_rivals([first, second])[1]
    assert_array_equal(found.final_probs, PROBS)
    assert_array_equal(found.final_confidence, CONFIDENCE)
