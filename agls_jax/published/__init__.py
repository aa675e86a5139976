"""The published figures, for runs that follow a published protocol. They come as fractions."""

from agls_jax.config import Config
from agls_jax.config.validation import flatten, resolve
from agls_jax.published import poster, thesis

CAVEAT = (
    "The presets' recipes are unverified: the sources leave details open, and of their results "
    "only ResNet-18's on SVHN has been approached with this package, in a shorter run."
)
_FAR = 0.02
_STUDIES = ("ggde", "smoothing", "refinement")  # Each has a preset of its own name.
# Keys that do not change what is computed, or that choose a table's row.
_FREE = (
    *("task", "seed", "model.name", "model.lowering", "ensemble.members_per_device"),
    *("data.dir", "data.stream", "data.shifted", "calibration.", "checkpoint."),
    *("study.seeds", "study.controls", "study.methods", "study.shard", "study.num_shards"),
)


def follows(config: Config, *, rounds: bool = True) -> bool:
    """Whether `config` is a published protocol, in its pre-training at least if not `rounds`."""
    source, name = config.data.source, config.model.name
    if config.task == "train_size":  # The thesis leaves its question open.
        return False
    if config.task == "refinement":
        known = name == "vgg16_bn" and (source, "cross_entropy") in poster.RESULTS
    else:
        known = (name, source) in thesis.ACCURACY
    if not known:
        return False
    protocol = resolve(f"{config.task}:{source}" if config.task in _STUDIES else source)
    ours, theirs = flatten(config), flatten(protocol)
    free = _FREE if rounds else (*_FREE, "agls.", "study.")
    return all(ours[key] == theirs[key] for key in ours if not key.startswith(free))


def cells(config: Config, row: str) -> dict[str, float]:
    """The published columns of a method's or a source of randomness's `row`, if there are any."""
    if not follows(config, rounds=row != "baseline"):
        return {}
    source, name = config.data.source, config.model.name
    if config.task == "ggde":
        values = zip(thesis.MARGINS, thesis.P_VALUES[name, source, row], strict=True)
        return {f"published_p_{margin}": value for margin, value in values}
    found, percentages = {}, {}
    if config.task == "refinement":
        percentages = dict(zip(poster.METRICS, poster.RESULTS.get((source, row), ()), strict=False))
    elif row in thesis.ACCURACY_METHODS:
        percentages["accuracy"] = thesis.ACCURACY[name, source][thesis.ACCURACY_METHODS.index(row)]
    for metric, (value, spread) in percentages.items():
        found[f"published_{metric}"] = round(value / 100, 4)
        found[f"published_{metric}_spread"] = round(spread / 100, 4)
    if config.task != "refinement" and row in thesis.ECCE_METHODS:
        found["published_ecce"] = thesis.ECCE[name, source][thesis.ECCE_METHODS.index(row)]
    return found


def baseline_warning(config: Config, accuracy: float | None) -> str | None:
    """A warning if a protocol's pre-training ended more than 2 points from the published one."""
    row = "cross_entropy" if config.task == "refinement" else "baseline"
    expected = cells(config, row).get("published_accuracy")
    if expected is None or accuracy is None or abs(accuracy - expected) <= _FAR:
        return None
    return (
        f"The baseline's accuracy is {accuracy:.1%} where {expected:.1%} was published, so what "
        f"follows is not comparable with the published table. {CAVEAT}"
    )
