"""Stores a user's own module as a compiled program, so that a model loads without its source."""

import dataclasses

import jax

from agls_jax.errors import InputError
from agls_jax.networks.architecture import Architecture
from agls_jax.networks.classifier import Classifier
from agls_jax.networks.network import Outputs, Variables

NEEDS_MODULE = "pass the module that it was trained with, as agls_jax.load(workdir, module)"


def serialise(classifier: Classifier, variables: Variables) -> bytes | None:
    """The evaluation of one of these members, for any batch size; None if JAX cannot export it."""
    leaves, structure = jax.tree.flatten(variables)
    member = [jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype) for leaf in leaves]
    spec = classifier.architecture.inputs
    shape = (*jax.export.symbolic_shape("batch"), *spec.shape)

    @jax.jit
    def logits(leaves: list[jax.Array], inputs: jax.Array) -> jax.Array:
        return classifier.forward(jax.tree.unflatten(structure, leaves), inputs)[0].logits

    try:
        export = jax.export.export(logits, platforms=("cpu", "cuda", "tpu"))
        return bytes(export(member, jax.ShapeDtypeStruct(shape, spec.dtype)).serialize())
    except Exception:  # A user's module can fail in any way on a batch of unknown size.
        return None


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
        call = jax.custom_batching.sequential_vmap(lambda *arguments: self.program.call(*arguments))
        return Outputs(call(jax.tree.leaves(variables), inputs)), {}
