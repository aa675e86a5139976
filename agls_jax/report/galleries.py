"""The pictures on a run's page, from the thumbnails that `tasks/gallery.py` has stored."""

import base64
from typing import Any

from agls_jax.errors import Damaged
from agls_jax.files.records import read_versioned
from agls_jax.report.page import Gallery, Picture, Section, percent
from agls_jax.report.saved_run import SavedRun
from agls_jax.runs.folder import REBUILD
from agls_jax.wording import count

FORMAT_VERSION = 1

_SHARING = (
    "To share this page without its pictures and their file names, write it again with "
    "`agls report RUN --no-images --out=shared.html`, where RUN is this run's folder."
)

_Record = dict[str, Any]


def sections(run: SavedRun) -> list[Section]:
    """A section for each kind of picture; none if the run is unfinished or has no gallery.json."""
    path = run.folder.gallery
    if not (run.summary and path.exists()):
        return []
    remedy = f"{REBUILD}, or delete it for a page without pictures"
    run.folder.verify(path)
    stored = read_versioned(path, FORMAT_VERSION, remedy)
    try:
        return [
            section(chosen)
            for kind, section in _SECTIONS.items()
            if (chosen := [group for group in stored["groups"] if group["kind"] == kind])
        ]
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise Damaged(f"{path} is damaged ({error!r}): {remedy}") from None


def _suspects(groups: list[_Record]) -> Section:
    (group,) = groups
    text = (
        f"For {group['count']:,} of {count(group['of'], 'labelled image')}, another class is at "
        "least twice as likely as the label, to members that did not learn from the image. The "
        "likeliest wrong come first, here and in suspects.csv, which lists them all. A "
        "percentage is the label's probability."
    )
    pictures = [_picture(each, *_verdict(each)) for each in group["examples"]]
    return Section("Suspect labels", [text], galleries=[Gallery(pictures, note=_SHARING)])


def _confusions(groups: list[_Record]) -> Section:
    def gallery(group: _Record) -> Gallery:
        first = group["examples"][0]
        share = f"{group['count']:,} of {count(group['of'], 'image')}"
        return Gallery(
            [_picture(each, _verdict(each)[0]) for each in group["examples"]],
            f"Labelled {first['label']}, predicted {first['predicted']}: {share}",
            _SHARING if group is groups[-1] else "",
        )

    text = (
        "Mistakes of members that did not learn from the image. A percentage is the probability "
        "that they gave to the label."
    )
    return Section("Commonest confusions", [text], galleries=[gallery(each) for each in groups])


def _foreign(groups: list[_Record]) -> Section:
    (group,) = groups
    text = (
        f"The unlabelled images that are least like the labelled ones. Of {group['of']:,}, "
        f"{group['count'] or 'none'} {'is' if group['count'] <= 1 else 'are'} marked as foreign. "
        "If some belong to your classes, label a few like them."
    )
    pictures = [
        _picture(each, "foreign" if each["foreign"] else "not marked") for each in group["examples"]
    ]
    return Section("Most foreign images", [text], galleries=[Gallery(pictures, note=_SHARING)])


def _verdict(example: _Record) -> tuple[str, str]:
    given = f"labelled {example['label']} ({percent(example['label_probability'])})"
    return given, f"predicted {example['predicted']}"


def _picture(example: _Record, *caption: str) -> Picture:
    return Picture(base64.b64decode(example["jpeg"], validate=True), str(example["path"]), caption)


_SECTIONS = {"suspects": _suspects, "confusion": _confusions, "foreign": _foreign}
