"""Wraps a config's or a stored model's frozen backbone for the data readers."""

import functools
from pathlib import Path
from typing import cast

from agls_jax.datasets.dataset import BackboneSpec
from agls_jax.datasets.embedder import Embedder, Extractor
from agls_jax.datasets.feature_cache import FeatureCache
from agls_jax.errors import InputError
from agls_jax.inference import embedding
from agls_jax.networks import backbones
from agls_jax.progress import Progress, silent
from agls_jax.runs import model_files
from agls_jax.runs.model_files import StoredModel


def load(name: str, side: int | None, resize: str) -> Extractor:
    """The backbone that `model.backbone` names, for images of `side` or else its own size."""
    return _extractor(backbones.load(name), side, resize)


def embedder_of(
    stored: StoredModel, path: Path, data_dir: str | None = None, progress: Progress = silent
) -> Embedder | None:
    """The embedder of the model from `path`, or None if it has no backbone.

    `data_dir` holds the feature cache, if there is to be one.
    """
    if (spec := stored.architecture.inputs.backbone) is None:
        return None
    load = functools.partial(_reload, spec, model_files.locate(path).absolute() / "backbone")
    return Embedder(load, FeatureCache(data_dir, progress), progress)


def backbone_of(embedder: Embedder) -> backbones.Backbone:
    """The one that `_extractor` bound to its `embed`."""
    return cast(functools.partial, embedder.extractor.embed).args[0]


def _reload(spec: BackboneSpec, beside: Path) -> Extractor:
    """Reads the recorded backbone, or the copy that the user has put `beside` the model."""
    name, revision = (str(beside), "") if beside.exists() else (spec.name, spec.revision)
    origin = f"the files of {spec.name} as they were in training"
    if spec.revision:
        origin = f"the files at https://huggingface.co/{spec.name}/tree/{spec.revision}"
    remedy = f"Put {origin} (model.safetensors and any config.json) in the folder {beside}"
    try:
        backbone = backbones.load(name, revision)
    except InputError as error:
        # The rest of that message tells how to mend a config.
        cause = str(error).removeprefix("model.backbone: ").split(". ")[0].split("; ")[0]
        raise InputError(f"this model needs its backbone: {cause}. {remedy}") from error
    if backbone.checksum != spec.checksum:
        raise InputError(
            f"the weights in {name} are not those that this model was trained on. {remedy}"
        )
    return _extractor(backbone, spec.side, spec.resize)


def _extractor(backbone: backbones.Backbone, side: int | None, resize: str) -> Extractor:
    side = side or backbone.side
    backbone.check_side(side)
    spec = BackboneSpec(backbone.name, backbone.revision, backbone.checksum, side, resize)
    return Extractor(spec, backbone.width, functools.partial(embedding.embed, backbone, side=side))
