"""Stores a user's own module as a compiled program, so that a model loads without its source."""

import dataclasses

import jax
import jax.numpy as jnp

from agls_jax.errors import InputError
from agls_jax.files import memory
from agls_jax.networks.architecture import Architecture
from agls_jax.networks.classifier import Classifier
from agls_jax.networks.conv.stock import member_by_member
from agls_jax.networks.network import Outputs, Variables

NEEDS_MODULE = (
    "pass the module that it was trained with, as 'agls predict --module=FILE.py:NAME' or "
    "agls_jax.load(workdir, module)"
)
_FIXED_BATCH = 32  # For a module that needs to know its batch's size, as `len(inputs)` does.


class CannotExport(Exception):
    """JAX cannot export a module. The message is a warning that gives the cause and the way out."""


def program_of(classifier: Classifier, variables: Variables) -> bytes:
    """Serialises one member's evaluation with `jax.export`, or raises `CannotExport`."""
    leaves, structure = jax.tree.flatten(variables)
    member = [jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype) for leaf in leaves]
    spec = classifier.architecture.inputs

    @jax.jit
    def logits(leaves: list[jax.Array], inputs: jax.Array) -> jax.Array:
        return classifier.forward(jax.tree.unflatten(structure, leaves), inputs)[0].logits

    export = jax.export.export(logits, platforms=("cpu", "cuda", "tpu"))
    for batch in (*jax.export.symbolic_shape("batch"), _FIXED_BATCH):
        try:
            inputs = jax.ShapeDtypeStruct((batch, *spec.shape), spec.dtype)
            return bytes(export(member, inputs).serialize())
        except Exception as error:  # A user's module can fail in any way.
            memory.reraise(error)
            cause = f"{type(error).__name__}: {error}".strip().partition("\n")[0].rstrip(".")
    raise CannotExport(f"JAX could not export the module ({cause[:300]}): {NEEDS_MODULE}.")


@dataclasses.dataclass(frozen=True)
class Exported:
    """A network that can only be evaluated."""

    architecture: Architecture
    program: jax.export.Exported

    @classmethod
    def deserialise(cls, architecture: Architecture, program: bytes | None) -> "Exported":
        try:
            return cls(architecture, jax.export.deserialize(bytearray(program or b"")))
        except Exception as error:  # JAX reads old programs for a limited time only.
            memory.reraise(error)
            raise InputError(
                f"this model has no program that this version of JAX can run: {NEEDS_MODULE}"
            ) from error

    def forward(
        self,
        variables: Variables,
        inputs: jax.Array,
        key: jax.Array | None = None,
        axis_name: str | None = None,
    ) -> tuple[Outputs, Variables]:
        # An exported program has no rule for `vmap`.
        call = member_by_member(lambda inputs, *leaves: self._logits(list(leaves), inputs))
        return Outputs(call(inputs, *jax.tree.leaves(variables))), {}

    def _logits(self, leaves: list[jax.Array], inputs: jax.Array) -> jax.Array:
        shape = self.program.in_avals[-1].shape
        if jax.export.is_symbolic_dim(shape[0]):
            return self.program.call(leaves, inputs)
        batches = jnp.resize(inputs, (-(-len(inputs) // shape[0]), *shape))
        logits = jax.lax.map(lambda batch: self.program.call(leaves, batch), batches)
        return logits.reshape(-1, logits.shape[-1])[: len(inputs)]
