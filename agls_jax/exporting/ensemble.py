"""A stored model's whole way from pixels to calibrated probabilities, as an ONNX model."""

import dataclasses
import json
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx

from agls_jax.errors import InputError
from agls_jax.exporting.graph import BATCH, INPUT, Port, Value, to_model
from agls_jax.exporting.resizing import to_side
from agls_jax.exporting.translation import translate
from agls_jax.networks import user_module
from agls_jax.networks.architecture import InputSpec
from agls_jax.networks.backbones import Backbone
from agls_jax.networks.classifier import Classifier
from agls_jax.networks.confidence_head import network_of
from agls_jax.networks.network import count_members
from agls_jax.networks.pretrained import MEAN, STD
from agls_jax.runs.model_files import StoredModel
from agls_jax.runtime import mesh

_MOST_BYTES = 2**31 - 2**24  # Protobuf's limit, less room for the nodes.


def input_of(stored: StoredModel) -> InputSpec:
    """The graph's input: the network's own, or the backbone's images if it has one."""
    spec = stored.architecture.inputs
    if spec.backbone is None:
        return spec
    side = spec.backbone.side
    changes: dict[str, Any] = {"kind": "images", "scale": 255, "mean": MEAN, "std": STD}
    return dataclasses.replace(spec, shape=(side, side, 3), resize=spec.backbone.resize, **changes)


def in_float32(stored: StoredModel) -> StoredModel:
    architecture = dataclasses.replace(stored.architecture, dtype="float32")
    return dataclasses.replace(stored, architecture=architecture)


def build(
    stored: StoredModel, module: Any, backbone: Backbone | None
) -> tuple[onnx.ModelProto, list[Port]]:
    """Returns the model, and its input followed by its outputs."""
    _require_room([stored.variables, backbone and backbone.tensors])
    spec, classes = input_of(stored), len(stored.architecture.class_names)
    shape = spec.shape if backbone is None else ("height", "width", 3)
    source = Port("images" if spec.kind == "images" else "features", spec.dtype, ("batch", *shape))
    inputs = INPUT if backbone is None else _features(backbone, spec)
    ports = [
        Port("probabilities", "float32", ("batch", classes)),
        Port("confidence", "float32", ("batch",)),
    ]
    outputs = dict(zip(ports, _answers(stored, module, inputs), strict=False))
    model = to_model(source, outputs)
    described = _metadata(stored, spec)
    onnx.helper.set_model_props(model, {key: json.dumps(each) for key, each in described.items()})
    return model, [source, *outputs]


def _require_room(weights: Any) -> None:
    size = 4 * sum(leaf.size for leaf in jax.tree.leaves(weights))
    if size > _MOST_BYTES:
        raise InputError(
            f"the model's weights take {size / 2**30:.2f} GB, and one ONNX file holds less than "
            "2 GB: train with a smaller ensemble.size, network or backbone"
        )


def _features(backbone: Backbone, spec: InputSpec) -> Value:
    side = spec.shape[0]

    def features(variables: Any, pixels: jax.Array) -> jax.Array:
        return backbone.features(variables, spec.normalise(pixels.clip(0, 255)))

    variables = backbone.variables(side)
    program = jax.make_jaxpr(features)(
        variables, jax.ShapeDtypeStruct((BATCH, *spec.shape), np.float32)
    )
    return translate(program, *jax.tree.leaves(variables), to_side(INPUT, side, spec.resize))[0]


def _answers(stored: StoredModel, module: Any, inputs: Value) -> list[Value]:
    """The probabilities and any learnt confidence, as `prediction.interpret` has them."""
    architecture = in_float32(stored).architecture
    if module is not None:
        module = user_module.build(module, len(architecture.class_names))
    network = network_of(Classifier(architecture, "grouped", module), stored.variables)
    forward = jax.jit(lambda variables, batch: network.forward(variables, batch)[0])

    def answers(members: list[Any], batch: jax.Array) -> Any:
        each = [forward(variables, batch) for variables in members]
        stack = jax.tree.map(lambda *arrays: jnp.stack(arrays), *each)
        log_total = jax.nn.logsumexp(jax.nn.log_softmax(stack.logits), axis=0)
        probabilities = jax.nn.softmax(log_total / stored.temperature)
        return probabilities, None if stack.confidence is None else stack.confidence.mean(0)

    members = [mesh.take(stored.variables, i) for i in range(count_members(stored.variables))]
    batch = jax.ShapeDtypeStruct((BATCH, *architecture.inputs.shape), architecture.inputs.dtype)
    return translate(jax.make_jaxpr(answers)(members, batch), *jax.tree.leaves(members), inputs)


def _metadata(stored: StoredModel, spec: InputSpec) -> dict[str, Any]:
    guaranteed = stored.threshold is not None
    described: dict[str, Any] = {
        "class_names": stored.architecture.class_names,
        "temperature": stored.temperature,
        "threshold": stored.least_confidence,
        "guaranteed_risk": stored.reference.risk if guaranteed else None,
    }
    if spec.kind == "images":
        described |= dict(zip(("height", "width", "channels"), spec.shape, strict=True))
        described |= {"resize": spec.resize, "any_size": spec.backbone is not None}
    return described
