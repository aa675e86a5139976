"""ONNX nodes as expressions of one input, and the model that computes some of them."""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import onnx
from onnx import helper, numpy_helper

from agls_jax import __version__
from agls_jax.errors import InputError

# Networks are traced at this batch size, since `len(inputs)` fails on a symbolic one. It is a large
# prime, so the sizes that it divides are those that grow with the batch.
BATCH = 100_003

_OPSET, _IR_VERSION = 18, 8
_serial = itertools.count()

Value = Any  # A `Node`, or an array, which is a constant.


class Node:
    """The one output of an ONNX operator. An input of None is left out."""

    def __init__(self, operator: str, *inputs: Value, **attributes: Any):
        self.operator, self.inputs, self.attributes = operator, inputs, attributes
        self.serial = next(_serial)


class Unsupported(Node):
    """The result of an operation that has no translation. It matters only if an output needs it."""


INPUT = Node("Input")
_BATCH_SIZE = Node("Shape", INPUT, end=1)


@dataclasses.dataclass(frozen=True)
class Port:
    """An input or an output of a model. A size that is a name may be anything."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.name}, {self.dtype} [{', '.join(map(str, self.shape))}]"


def onnx_dtype(dtype: Any) -> np.dtype:
    """All floats become float32, the only kind for which every runtime has every operator."""
    return np.dtype(np.float32 if jnp.issubdtype(dtype, jnp.floating) else dtype)


def cast(x: Value, dtype: Any) -> Node:
    return Node("Cast", x, to=helper.np_dtype_to_tensor_dtype(onnx_dtype(dtype)))


def ints(values: Iterable[int]) -> np.ndarray:
    return np.array(list(values), np.int64)


def sizes(traced: Iterable[int]) -> Value:
    """A vector of traced sizes or offsets, as they are for the batch that is being run."""
    values = ints(traced)
    grows = values % BATCH == 0
    if not values[grows].any():
        return values
    return Node("Add", Node("Mul", _BATCH_SIZE, values // BATCH * grows), values * ~grows)


def reshape(x: Value, old: Sequence[int], new: Sequence[int]) -> Value:
    if tuple(old) == tuple(new):
        return x
    if not isinstance(x, Node):
        return np.reshape(x, new)
    source = x.inputs[0] if x.operator == "Reshape" else x
    return Node("Reshape", source, ints(size if size % BATCH else -1 for size in new))


def transpose(x: Value, axes: Any) -> Value:
    if list(axes) == sorted(axes):
        return x
    if not isinstance(x, Node):
        return np.transpose(x, axes)
    return Node("Transpose", x, perm=[int(axis) for axis in axes])


def rearrange(x: Value, old: Sequence[int], axes: Sequence[int], new: Sequence[int]) -> Value:
    """Transposes and then reshapes, without the axes of size 1, which slow onnxruntime down."""
    kept = [axis for axis in axes if old[axis] != 1]
    x = reshape(x, old, [old[axis] for axis in sorted(kept)])
    x = transpose(x, [sorted(kept).index(axis) for axis in kept])
    return reshape(x, [old[axis] for axis in kept], new)


def to_model(source: Port, outputs: Mapping[Port, Value]) -> onnx.ModelProto:
    """The model in which `INPUT` is `source`. It has only the nodes that the outputs need."""
    ends = {Node("Identity", value): port.name for port, value in outputs.items()}
    names = {INPUT: source.name} | ends
    constants: dict[bytes, onnx.TensorProto] = {}

    def name(value: Value) -> str:
        if value is None:
            return ""
        if isinstance(value, Node):
            return names.setdefault(value, f"{value.operator.lower()}{len(names)}")
        array = np.asarray(value, onnx_dtype(value.dtype))
        key = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes()).digest()
        if key not in constants:
            constants[key] = numpy_helper.from_array(array, f"constant{len(constants)}")
        return constants[key].name

    nodes = [
        helper.make_node(node.operator, [*map(name, node.inputs)], [name(node)], **node.attributes)
        for node in _needed(ends)
    ]
    ports = [
        helper.make_tensor_value_info(
            port.name, helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype)), port.shape
        )
        for port in (source, *outputs)
    ]
    return helper.make_model(
        helper.make_graph(nodes, "ensemble", ports[:1], ports[1:], list(constants.values())),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="agls_jax",
        producer_version=__version__,
    )


def _needed(outputs: Iterable[Node]) -> list[Node]:
    """The nodes between `INPUT` and these, each after its inputs."""
    found, waiting = set[Node](), list(outputs)
    while waiting:
        if isinstance(node := waiting.pop(), Node) and node not in found:
            found.add(node)
            waiting += node.inputs
    if missing := sorted({node.operator for node in found if isinstance(node, Unsupported)}):
        raise InputError(
            f"the network uses JAX's {', '.join(missing)}, which this command cannot translate to "
            "ONNX: write that part of the module with other operations"
        )
    return sorted(found - {INPUT}, key=lambda node: node.serial)
