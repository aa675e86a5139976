"""Lists examples for a person to label, as a CSV and, for images, as a page to label them on.

  agls suggest pile/ --count=20 --classes=cat,dog --out=first.csv   the first to label
  agls suggest RUN pile/ --count=50 --out=learn.csv                 those that teach the model most
  agls suggest RUN pile/ --count=100 --purpose=check --out=check.csv   to measure its accuracy

A filled 'learn' list goes to data.labels, and a 'check' list to 'agls audit --labels'.
"""

import argparse
from pathlib import Path

from agls_jax.commands import model_inputs, next_steps
from agls_jax.commands.display import Display
from agls_jax.config.validation import resolve
from agls_jax.datasets import label_tables, labels, piles
from agls_jax.datasets.dataset import Dataset, Split
from agls_jax.datasets.pixel_scale import PixelScale
from agls_jax.datasets.reading import Reading
from agls_jax.datasets.unlabeled_images import UnlabeledImages, read_images
from agls_jax.errors import InputError
from agls_jax.files.label_lists import CHECK, LEARN
from agls_jax.files.table_layout import split_names
from agls_jax.runs import ownership
from agls_jax.runs.folder import RunFolder
from agls_jax.runtime import devices
from agls_jax.tasks import loading, suggestion_files, suggestions
from agls_jax.wording import count

MOST = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", nargs="?", type=Path, help="a finished run's folder, if there is one")
    add("input", metavar="INPUT", type=Path, help=model_inputs.INPUTS)
    add("--count", type=int, required=True, metavar="N", help="how many examples to list")
    add("--out", metavar="FILE.csv", type=Path, required=True, help="the page is FILE.html")
    add("--purpose", choices=(LEARN, CHECK), default=LEARN, help=f"default: {LEARN}")
    add("--classes", metavar="a,b,c", default="", help="with no RUN, the page's choices")
    model_inputs.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    workdir, source, out = (p and p.expanduser() for p in (args.run, args.input, args.out))
    _check_flags(args, source, out)
    with Display() as display:
        if workdir is None:
            pile = _features(source, args.pixel_scale, display)
            names = _class_names(args.classes)
            found = suggestions.first(pile, args.count)
        else:
            stored, model, inputs, answers = model_inputs.predict(workdir, source, args, display)
            pile, names = inputs.split, model.class_names
            if args.purpose == CHECK:
                found = suggestions.to_check(pile, answers, names, args.count)
            else:
                done = suggestions.labelled(RunFolder(workdir), stored, pile)
                found = suggestions.to_learn(pile, model, answers, done, args.count)
        page = suggestion_files.write(out, pile.take(found.rows), found, names, args.purpose)
    listed, verb = count(len(found.rows), pile.noun), "check" if args.purpose == CHECK else "label"
    print(f"Wrote {listed} to {verb} to {out}, of {len(pile):,}.", *found.notes, sep="\n")
    if workdir and args.purpose == CHECK:
        print(next_steps.after_drawing(workdir, source, out, page, model_inputs.flags(args)))
    else:
        print(next_steps.after_suggesting(workdir, source, out, page))
    return 0


def _check_flags(args: argparse.Namespace, source: Path, out: Path) -> None:
    if not 1 <= args.count <= MOST:
        raise InputError(f"--count must be from 1 to {MOST:,}, not {args.count:,}")
    if args.run is None and RunFolder(source).model.is_dir():
        raise InputError(f"{source} is a run: give the examples to choose from after it")
    if args.run is None and (args.purpose == CHECK or args.module):
        raise InputError("--purpose=check and --module need a finished run: give it before INPUT")
    if args.run is not None and args.classes:
        raise InputError("the run has its classes, so leave out --classes. The page can add one")
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out must end in .csv, not {out.name}")
    files = [out, suggestion_files.page_of(out)]
    ownership.protect(files, [args.run.expanduser()] if args.run else [])
    if label_tables.is_filled(out) is not False and (taken := list(filter(Path.exists, files))):
        raise InputError(f"{taken[0]} is there already, and may hold labels: choose another --out")


def _class_names(text: str) -> tuple[str, ...]:
    """The names in --classes, without blanks and repeats."""
    names = map(labels.clean_name, split_names(text))
    return tuple(dict.fromkeys(filter(None, names)))


def _features(source: Path, white: float | None, display: Display) -> Split:
    """Reads the pile as feature vectors. Images go through the backbone of `few_labels`."""
    reading = Reading(PixelScale(white, "--pixel-scale", predicting=True))
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    array = piles.read(source, reading) if source.suffix.lower() in (".npy", ".npz") else None
    if isinstance(array, Dataset) and array.train.holds_vectors:
        return array.train
    devices.start(1, display)
    config = resolve(next_steps.PRESET)
    embedder = loading.embedder_for(config, display)
    assert embedder is not None
    if isinstance(array, Dataset):
        inputs = UnlabeledImages(array.train, (), array.notes)
    else:
        shape, resize = (embedder.extractor.width,), config.data.resize
        inputs = read_images(
            source, shape=shape, resize=resize, reading=reading, progress=display, embedder=embedder
        )
    return model_inputs.prepared(inputs, source, embedder, display).split
