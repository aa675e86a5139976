import html
import io
import json

import numpy as np
import pytest
from PIL import Image

from agls_jax.datasets.dataset import Split
from agls_jax.errors import InputError
from agls_jax.main import main
from agls_jax.posthoc.suspects import Suspects
from agls_jax.report import galleries
from agls_jax.report.saved_run import SavedRun
from agls_jax.runs.folder import RunFolder
from agls_jax.runs.record import RunRecord
from agls_jax.tasks import gallery
from tests.datasets.images import noise

CLASSES = ("cat", "<b>dog", "emu")
LABELS = [0, 0, 0, 1, 1, 2, 2]
SUSPECTS = Suspects(
    suggested=np.array([1, 1, 0, 2, 1, 0, 2]),
    score=np.array([0.75, 0.55, 0.1, 0.99, 0.2, np.nan, 0.3]),
    flagged=np.array([True, False, False, True, False, False, False]),
)


def greys(size, stem, labels=None):
    """The grey level of each is 10 times its row."""
    images = np.broadcast_to(np.uint8(10 * np.arange(size))[:, None, None, None], (size, 4, 5, 3))
    return Split.from_arrays(images, labels, [f'{stem}"<i>{row}' for row in range(size)])


@pytest.fixture
def folder(tmp_path):
    folder = RunFolder(tmp_path)
    config = {"task": "train", "ensemble": {"size": 2}, "data": {"transductive": False}}
    folder.write_record(RunRecord(config, {}, versions={}))
    folder.write_summary({"task": "train", "class_names": CLASSES})
    return folder


def store(folder, **options):
    familiarity = np.linspace(1, 0, 9)
    labelled, pile = greys(7, "private", LABELS), greys(9, "pile")
    gallery.store(
        folder, CLASSES, labelled, SUSPECTS, pile, familiarity, familiarity < 0.2, **options
    )


def sections(folder):
    return galleries.sections(SavedRun.read(folder.path))


def rows(shown):
    """Checks that each picture is that of its name."""
    named = [int(picture.name[-1]) for picture in shown.pictures]
    levels = [np.mean(Image.open(io.BytesIO(picture.jpeg))) for picture in shown.pictures]
    assert levels == pytest.approx([10 * row for row in named], abs=2)
    return named


def test_it_shows_suspects_confusions_and_foreign_images(folder):
    store(folder)
    suspects, confusions, foreign = sections(folder)
    assert "For 2 of 6 labelled images" in suspects.text[0]
    assert rows(suspects.galleries[0]) == [3, 0]
    assert suspects.galleries[0].pictures[1].caption == ("labelled cat (25.0%)", "predicted <b>dog")
    assert {each.title: rows(each) for each in confusions.galleries} == {
        "Labelled cat, predicted <b>dog: 2 of 3 images": [1, 0],
        "Labelled <b>dog, predicted emu: 1 of 2 images": [3],
    }
    assert rows(foreign.galleries[0]) == [8, 7, 6, 5, 4, 3]
    captions = [picture.caption[0] for picture in foreign.galleries[0].pictures]
    assert captions == ["foreign"] * 2 + ["not marked"] * 4


def test_a_run_that_lists_no_suspects_shows_none(folder):
    store(folder, with_suspects=False)
    assert [each.title for each in sections(folder)] == [
        "Commonest confusions",
        "Most foreign images",
    ]


def test_vectors_leave_no_file(folder):
    vectors = Split.from_arrays(np.ones((7, 2), np.float32), LABELS)
    gallery.store(folder, CLASSES, vectors, SUSPECTS, vectors, np.zeros(7), np.ones(7, bool))
    assert not folder.gallery.exists()
    assert sections(folder) == []


def test_its_size_is_bounded_when_everything_is_wrong_and_nothing_compresses(folder):
    size, random = 100_000, np.random.default_rng(0)
    labels = random.integers(0, 3, size)
    split = Split(noise(1, 144, 144, 3), np.zeros(size, int), labels)
    everything = np.ones(size, bool)
    suspects = Suspects((labels + random.integers(1, 3, size)) % 3, random.random(size), everything)
    gallery.store(folder, CLASSES, split, suspects, split, suspects.score, everything)
    assert sum(len(each.pictures) for s in sections(folder) for each in s.galleries) == 60
    assert folder.gallery.stat().st_size < 400_000


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda text: text.replace('"jpeg": "', '"jpeg": "<'),
        lambda text: text.replace('"count"', '"other"'),
        lambda text: json.dumps({"format_version": 1, "groups": 3}),
    ],
)
def test_a_damaged_file_is_named(folder, damage):
    store(folder)
    folder.gallery.write_text(damage(folder.gallery.read_text()))
    with pytest.raises(InputError, match=r"gallery\.json is damaged.*delete it"):
        sections(folder)


def test_a_page_to_share_has_no_pictures_and_no_file_names(folder):
    store(folder)
    shared = folder.path / "shared.html"
    assert main(["report", str(folder.path)]) == 0
    assert main(["report", str(folder.path), "--no-images", f"--out={shared}"]) == 0
    page = folder.report.read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 11
    assert "<i>" not in page and "<b>" not in page
    assert 'private"<i>3' in html.unescape(page) and "--no-images" in page
    assert main(["report", str(folder.path), "--no-images"]) == 0
    page = shared.read_text(encoding="utf-8")
    assert page == folder.report.read_text(encoding="utf-8")
    assert "image/jpeg" not in page and "private" not in page
