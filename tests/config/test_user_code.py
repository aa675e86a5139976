"""`FILE.py:NAME`, `package.module:NAME` and objects as config values."""

import functools
import signal
import sys
from pathlib import Path

import chex
import numpy as np
import optax
import pytest

import agls_jax
from agls_jax import InputError, Stopped, settings
from agls_jax.config import code_digests, user_code
from agls_jax.main import main
from agls_jax.progress import Advance
from tests import tiny

pytestmark = pytest.mark.usefixtures("no_reports")

IDEA = """
import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from idea_constants import POWER

class Net(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.num_classes)(x.reshape(len(x), -1))

class Unsized(Net):
    width: int

class TwoInputs(Net):
    def __call__(self, x, mask):
        return x

class Memory(struct.PyTreeNode):
    z: jax.Array
    a: jax.Array

def loss(logits, targets):
    return optax.softmax_cross_entropy(logits, targets) ** POWER

def optimizer(learning_rate, decay):
    def update(updates, state, params):
        scaled = jax.tree.map(lambda each: each * (state.a + 1) / state.z, updates)
        return scaled, Memory(state.z + 2, state.a + 1)

    return optax.chain(
        optax.GradientTransformation(lambda _: Memory(jnp.ones(()), jnp.zeros(())), update),
        optax.add_noise(1e-4, 0.5, jax.random.key(0)),
        optax.adamw(learning_rate, weight_decay=decay, mu_dtype=jnp.bfloat16),
    )

def schedule(progress):
    return 1.0 if progress < 0.5 else 0.3

def rule(probabilities):
    return float(np.std(probabilities))

mean_loss = lambda logits, targets: loss(logits, targets).mean()
class_loss = lambda logits, targets: (logits * targets).sum(axis=0)
error_count = lambda logits, targets: logits.argmax(-1) != targets.argmax(-1)
no_optimizer = lambda rate, decay: None
needs_value = lambda rate, decay: optax.polyak_sgd(rate)
one_update = lambda rate, decay: optax.stateless(lambda g, p: jax.tree.map(jnp.sum, g))
negative = lambda progress: -progress
by_member = lambda probabilities: probabilities.mean(axis=(1, 2))
forgot_return = lambda argument: None
not_a_number = lambda probabilities: np.nan
looped = lambda logits, targets: jax.lax.while_loop(lambda x: x[0] < 0, jnp.exp, logits[:, 0])
kl = lambda logits, targets: (targets * (jnp.log(targets) - nn.log_softmax(logits))).sum(-1)
by_steps = optax.cosine_decay_schedule(1.0, 1000)
accumulating = lambda rate, decay: optax.MultiSteps(optax.sgd(rate), 2)
three = 3

def raises(*arguments):
    open("absent.txt")
"""
EVERYTHING = {
    "model.name": "idea.py:Net",
    "train.method": "idea.py:loss",
    "train.optimizer": "idea.py:optimizer",
    "train.schedule": "idea.py:schedule",
    "agls.epsilon": "idea.py:rule",
    "train.learning_rate": 0.01,
    "train.warmup_epochs": 0.5,
    "train.balance_classes": True,
}


@pytest.fixture(autouse=True)
def idea(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("idea.py").write_text(IDEA)
    Path("idea_constants.py").write_text("POWER = 1.5\n")
    yield
    for name in [name for name in sys.modules if name.startswith("idea")]:
        del sys.modules[name]


def run(source, workdir, changes, stop_at=None):
    steps = []

    def progress(event):
        steps.extend([event] * isinstance(event, Advance))
        if len(steps) == stop_at and isinstance(event, Advance):
            signal.raise_signal(signal.SIGTERM)

    return tiny.run(source, Path(workdir), changes, progress, module=None)


def test_every_part_resumes_bit_for_bit_unless_its_code_changed(source, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    unbroken = run(source, "unbroken", EVERYTHING)
    for steps in (5, 8):
        with pytest.raises(Stopped):
            run(source, "broken", EVERYTHING, stop_at=steps)
    for file in map(Path, ("idea.py", "idea_constants.py")):
        text = file.read_text()
        file.write_text(text.replace("0.3", "0.4").replace("1.5", "2.5"))
        with pytest.raises(InputError, match=r"code of .*idea.py:rule.* has changed"):
            run(source, "broken", EVERYTHING)
        file.write_text(text)
    with pytest.raises(InputError, match=r"agls.epsilon was 'idea.py:rule' and is now 'soft'"):
        run(source, "broken", EVERYTHING | {"agls.epsilon": "soft"})
    Path("idea.py").rename("idea_moved.py")
    moved = {k: v.replace("idea.py", "idea_moved") for k, v in EVERYTHING.items() if ":" in str(v)}
    assert run(source, "broken", EVERYTHING | moved) == unbroken
    chex.assert_trees_all_equal(*(tiny.weights(Path(name)) for name in ("broken", "unbroken")))


def test_objects_that_restate_the_built_in_parts_give_their_numbers(source, tmp_path):
    def sgd(learning_rate, weight_decay):
        injected = optax.inject_hyperparams(optax.sgd)(learning_rate, momentum=0.9)
        return optax.chain(optax.add_decayed_weights(weight_decay), injected)

    own = {
        "model.name": tiny.Net,
        "train.method": lambda logits, targets: optax.softmax_cross_entropy(logits, targets),
        "train.optimizer": sgd,
        "train.schedule": optax.linear_schedule(1.0, 0.0, 1),
        "agls.epsilon": lambda probs: 5 / 4 * (1 - (probs[0] * probs[1]).sum(axis=-1).mean()),
    }
    expected = tiny.run(source, tmp_path / "built_in", {"train.schedule": "linear"})
    summary = agls_jax.run(tiny.SETTINGS | {"data.source": source} | own, "own")
    assert summary["rounds"][-1]["epsilon"] == pytest.approx(
        expected["rounds"][-1]["epsilon"], 1e-4
    )
    chex.assert_trees_all_close(*(tiny.weights(Path(x)) for x in ("own", "built_in")), atol=1e-5)
    with pytest.raises(InputError, match=r"code of .*<lambda #.* has changed"):
        run(source, "own", own | {"agls.epsilon": lambda probs: 0.1})


def test_fit_and_load_take_the_network_as_the_config_does():
    (images, labels), config = tiny.examples(60), {"task": "train", "train.epochs": 1}
    model = agls_jax.fit(
        None, images, labels, config=config | {"model.name": "idea.py:Net"}, workdir="run"
    )
    for loaded in (agls_jax.load("run"), agls_jax.load("run", "idea.py:Net")):
        np.testing.assert_allclose(
            loaded.predict(images).logits, model.predict(images).logits, atol=1e-5
        )
    with pytest.raises(InputError, match=r"name it too, as model.name"):
        agls_jax.fit(None, images, labels, config={"agls.start_from": "run"}, workdir="next")


@pytest.mark.parametrize(
    "study",
    [
        {"task": "ggde", "study.batch_sizes": (8,), "study.weight_decays": (0.0,)},
        {"task": "smoothing", "study.seeds": 2, "study.controls": False, "agls.rounds": 1},
        {"task": "refinement", "study.seeds": 2, "study.methods": ("cross_entropy",)},
    ],
    ids=lambda study: study["task"],
)
def test_a_study_takes_every_part_and_its_shards_merge_without_the_code(source, study):
    changes = EVERYTHING | study | {"train.epochs": 1, "study.num_shards": 2}
    for shard in (0, 1):
        run(source, f"shard{shard}", changes | {"study.shard": shard})
    Path("idea.py").write_text("raise AssertionError('imported')")
    assert main(["report", "shard0", "shard1", "--out=merged"]) == 0
    rows = Path("merged/table.csv").read_text().splitlines()[1:]
    assert len(rows) == {"ggde": 16, "smoothing": 5, "refinement": 2}[study["task"]]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.method", "ideas.py:loss", "there is no file"),
        ("train.method", "idea.py:los", "did you mean 'loss'"),
        ("train.method", "idea.py", "write it as FILE.py:NAME"),
        ("train.method", "idea_absent.deep:loss", "no module 'idea_absent.deep'"),
        ("train.method", "idea.deep:loss", "no module 'idea.deep'"),
        ("train.method", ":loss", "no module"),
        ("train.method", "idea.py:rule", "cannot be called as loss(logits, targets)"),
        ("train.method", "idea.py:three", "cannot be called"),
        ("train.method", "idea.py:mean_loss", "[16, 5] it gave shape []"),
        ("train.method", "idea.py:class_loss", "it gave shape [5]"),
        ("train.method", "idea.py:error_count", "floats"),
        ("train.optimizer", "idea.py:rule", "make(learning_rate, weight_decay)"),
        ("train.optimizer", "idea.py:no_optimizer", "not NoneType"),
        ("train.optimizer", "idea.py:needs_value", "cannot step"),
        ("train.optimizer", "idea.py:one_update", "shapes of the parameters"),
        ("train.optimizer", "optax:sgd", "takes no weight_decay"),
        ("train.schedule", "idea.py:loss", "factor(progress)"),
        ("train.schedule", "idea.py:negative", "0 or more"),
        ("train.schedule", "idea.py:forgot_return", "a scalar, not NoneType"),
        ("agls.epsilon", "idea.py:loss", "rule(probabilities)"),
        ("agls.epsilon", "idea.py:by_member", "a scalar, not shape [2]"),
        ("agls.epsilon", "idea.py:not_a_number", "finite"),
        ("train.method", "idea.py:looped", "has no gradient"),
        ("train.method", "idea.py:kl", "log of 0"),
        ("train.method", "idea.py:Net", "is a class"),
        ("train.schedule", "idea.py:by_steps", "counts steps"),
        ("model.name", "idea.py:three", "must be a flax.linen.Module"),
        ("model.name", "idea.py:Unsized", "width"),
        ("model.name", "idea.py:TwoInputs", "mask"),
    ],
)
def test_a_wrong_name_signature_or_shape_is_a_short_error(source, key, value, message, capsys):
    assert main(tiny.flags(source, "run", {key: value})) == 2
    error = capsys.readouterr().err
    assert message in error and f"{key}={value}" in error and len(error.splitlines()) <= 2
    assert not Path("run").exists()


@pytest.mark.parametrize("key", user_code.KEYS[:5])
def test_an_exception_in_the_users_code_shows_their_traceback(source, key, capsys):
    assert main(tiny.flags(source, "run", {key: "idea.py:raises"})) == 2
    error = capsys.readouterr().err
    assert 'open("absent.txt")' in error and "FileNotFoundError" in error
    assert "agls_jax" not in error and not Path("run").exists()


@pytest.mark.parametrize("place", ["idea.py", "idea"])
@pytest.mark.parametrize("line", ["def loss(:", "import idea_absent"])
def test_so_does_a_file_that_cannot_be_imported(source, place, line, capsys):
    Path("idea.py").write_text(f"\n{line}\n")
    assert main(tiny.flags(source, "run", {"train.method": f"{place}:loss"})) == 2
    assert 'idea.py", line 2' in capsys.readouterr().err


def test_a_script_that_exits_when_imported_is_named_as_the_cause():
    Path("idea.py").write_text("raise SystemExit(2)")
    with pytest.raises(InputError, match="exited while it was imported"):
        user_code.load("train.method", "idea.py:loss")


def test_gradients_accumulate_and_ignored_keys_are_named(source):
    own = {"model.name": "idea.py:Net", "train.optimizer": "idea.py:accumulating"}
    summary = run(source, "run", own | {"task": "train", "model.dropout": 0.5})
    losses = [row["loss"] for row in tiny.history(Path("run"))]
    assert losses[-1] < losses[0] and "ignores model.dropout" in summary["warnings"][0]


def test_only_binding_imports_and_it_runs_a_file_once():
    Path("idea.py").write_text(f"{IDEA}\nopen('runs.txt', 'a').write('x')")
    config = settings.resolve(EVERYTHING)
    assert not Path("runs.txt").exists()
    user_code.bind(settings.resolve(user_code.bind(config)))
    assert Path("runs.txt").read_text() == "x"


NOTEBOOK = """
import functools, types
import flax.linen as nn, jax, numpy as np, optax
GAMMA, WEIGHTS, OPTIONS, unused = 2, np.ones(3), types.SimpleNamespace(beta=7), 8
def helper(x): return x * 3 if x in {"a", "b"} else helper(x)
@jax.jit
def function(x, scale=4): return [helper(x) ** GAMMA * WEIGHTS * OPTIONS.beta for _ in x]
class Net(nn.Module):
    widths: tuple = (5,)
    def __call__(self, x): return self._block(x)
    def _block(self, x): return x * 6
instance, partial = Net([9]), functools.partial(function, scale=10)
library = optax.linear_schedule(1, 0, 11)
LISTED, LOG = [12], [8]
def logs(x): LOG.append(x); return x + 13
def scaled(k): return lambda f: functools.wraps(f)(lambda x: k * f(x) * LISTED[0])
class Rule:
    def __init__(self, e): self._e = e
    @property
    def size(self): return 14
    def __call__(self, x): return self._e * self.size
decorated, rule, layers = scaled(15)(logs), Rule(16), nn.Sequential([nn.Dense(17), logs])
"""


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("function", ["= 2", "ones(3", "* 3", "=4", "=7"]),
        ("partial", ["= 2", "=10"]),
        ("Net", ["(5", "* 6"]),
        ("instance", ["[9", "* 6"]),
        ("library", [", 11"]),
        ("decorated", ["[12", "+ 13", "(15"]),
        ("rule", ["n 14", "(16"]),
        ("layers", ["+ 13", "(17"]),
    ],
)
def test_an_objects_digest_follows_what_it_reads_and_nothing_else(name, numbers):
    def digest(text):
        cells = {"__name__": __name__}
        exec(text, cells)
        return code_digests.of_object(cells[name])[0]

    assert digest(NOTEBOOK) == digest(f"# A comment\n{NOTEBOOK}".replace("8", "80"))
    for number in numbers:
        assert digest(NOTEBOOK.replace(number, f"{number}0")) != digest(NOTEBOOK), number


def test_losses_of_one_name_are_separate_methods():
    def make(gamma):
        def loss(logits, targets):
            return gamma

        return loss

    losses = [make(1), make(2), functools.partial(max, default=3), lambda x, y: x, lambda x, y: y]
    names = [
        name.split(" #")[0] for name in settings.resolve({"study.methods": losses}).study.methods
    ]
    assert names == ["<loss gamma=1", "<loss gamma=2", "<max default=3", "<lambda", "<lambda"]


def test_one_process_runs_each_folders_files_as_they_are_now():
    def epsilon(reference):
        return user_code.load("agls.epsilon", reference).target(None)

    for folder, value in (("a", 0.1), ("b", 0.5)):
        Path(folder).mkdir()
        Path(folder, "idea.py").write_text("from idea_k import K\nrule = lambda p: K")
        Path(folder, "idea_k.py").write_text(f"K = {value}")
    assert [epsilon(f"{folder}/idea.py:rule") for folder in "aba"] == [0.1, 0.5, 0.1]
    Path("a/idea_k.py").write_text("K = 0.25")
    assert epsilon("a/idea.py:rule") == 0.25
    for value in (0.3, 0.45):
        Path("idea_module.py").write_text(f"rule = lambda p: {value}")
        assert epsilon("idea_module:rule") == value


def test_a_preset_file_imports_its_neighbours():
    Path("preset.py").write_text(
        "from idea import loss\nget_config = lambda: {'train.method': loss}"
    )
    assert settings.resolve("preset.py").train.method == "<loss>"


def test_a_typo_that_stopped_a_run_before_it_saved_can_be_mended(source):
    text = IDEA.replace("__call__(self, x):", "__call__(self, x, train):\n        assert not train")
    Path("idea.py").write_text(text)
    changes = {"model.name": "idea.py:Net", "task": "train"}
    assert main(tiny.flags(source, "run", changes)) == 2 and Path("run/config.json").exists()
    Path("idea.py").write_text(IDEA)
    assert run(source, "run", changes) == run(source, "run", changes)
