"""The JAX primitives that can be exported. A rule maps an equation and its inputs to nodes."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from agls_jax.exporting.graph import (
    Node,
    Unsupported,
    Value,
    cast,
    ints,
    rearrange,
    reshape,
    sizes,
    transpose,
)

Rule = Callable[..., Value]


def _shapes(equation: Any) -> list[tuple[int, ...]]:
    """The shapes of the inputs, then of the outputs."""
    return [atom.aval.shape for atom in (*equation.invars, *equation.outvars)]


def _like_input(equation: Any, number: float) -> np.ndarray:
    return np.array(number, equation.invars[0].aval.dtype)


def _edges(padding: Any) -> list[int]:
    """JAX's `(before, after)` of each axis as ONNX lists them: all the befores first."""
    return [int(pair[side]) for side in (0, 1) for pair in padding]


def _same(operator: str) -> Rule:
    return lambda equation, *inputs: Node(operator, *inputs)


def _logical(operator: str) -> Rule:
    def rule(equation: Any, *inputs: Value) -> Value:
        if equation.invars[0].aval.dtype != bool:
            return Unsupported(f"bitwise {equation.primitive.name}", *inputs)
        return Node(operator, *inputs)

    return rule


def _reduce(operator: str) -> Rule:
    return lambda equation, x: Node(
        operator, x, ints(equation.params["axes"]), keepdims=0, noop_with_empty_axes=1
    )


def _index_of(operator: str) -> Rule:
    return lambda equation, x: cast(
        Node(operator, x, axis=equation.params["axes"][0], keepdims=0),
        equation.params["index_dtype"],
    )


def _max(equation: Any, x: Value, y: Value) -> Value:
    """A maximum with 0 becomes a `Relu`, which runtimes fuse into the layer before it."""
    is_zero = not isinstance(y, Node) and np.shape(y) == () and y == 0
    return Node("Relu", x) if is_zero else Node("Max", x, y)


def _select(equation: Any, which: Value, *cases: Value) -> Value:
    if equation.invars[0].aval.dtype != bool:
        return Unsupported("select_n by an integer", which, *cases)
    return Node("Where", which, cases[1], cases[0])


def _rearrange(equation: Any, x: Value) -> Value:
    old, new = _shapes(equation)
    axes = equation.params.get("permutation") or equation.params.get("dimensions")
    return reshape(x, old, new) if axes is None else rearrange(x, old, axes, new)


def _broadcast(equation: Any, x: Value) -> Value:
    old, new = _shapes(equation)
    kept = dict(zip(equation.params["broadcast_dimensions"], old, strict=True))
    ranked = tuple(kept.get(axis, 1) for axis in range(len(new)))
    x = reshape(x, old, ranked)
    return x if ranked == new else Node("Expand", x, sizes(new))


def _iota(equation: Any) -> Value:
    shape, axis = equation.params["shape"], equation.params["dimension"]
    counts = np.arange(shape[axis], dtype=equation.params["dtype"])
    return Node("Expand", counts.reshape(-1, *[1] * (len(shape) - axis - 1)), sizes(shape))


def _slice(equation: Any, x: Value) -> Value:
    params = equation.params
    bounds = sizes(params["start_indices"]), sizes(params["limit_indices"])
    return Node("Slice", x, *bounds, None, params["strides"] and ints(params["strides"]))


def _reverse(equation: Any, x: Value) -> Value:
    axes = ints(equation.params["dimensions"])
    last, beyond_first = np.full_like(axes, -1), np.full_like(axes, np.iinfo(np.int64).min)
    return Node("Slice", x, last, beyond_first, axes, last)


def _split(equation: Any, x: Value) -> list[Value]:
    axis, (whole, *parts) = equation.params["axis"], _shapes(equation)
    bounds = itertools.accumulate(equation.params.get("sizes", [1] * whole[axis]), initial=0)
    slices = [
        Node("Slice", x, sizes([start]), sizes([stop]), ints([axis]))
        for start, stop in itertools.pairwise(bounds)
    ]
    unstacked = len(parts[0]) < len(whole)
    return [Node("Squeeze", each, ints([axis])) for each in slices] if unstacked else slices


def _stack(equation: Any, *inputs: Value) -> Value:
    axis = equation.params["axis"]
    return Node("Concat", *(Node("Unsqueeze", x, ints([axis])) for x in inputs), axis=axis)


def _pad(equation: Any, x: Value, fill: Value) -> Value:
    padding = equation.params["padding_config"]
    if any(interior for _, _, interior in padding):
        return Unsupported("pad between elements", x, fill)
    return Node("Pad", x, ints(_edges(padding)), fill)


def _dot(equation: Any, x: Value, y: Value) -> Value:
    """As `[*batch, rows, summed] @ [*batch, summed, columns]`."""
    (x_summed, y_summed), (x_batch, y_batch) = equation.params["dimension_numbers"]
    x_shape, y_shape, shape = _shapes(equation)

    def matrices(value: Value, old: Any, batch: Any, first: Any, last: Any) -> tuple[Value, Any]:
        groups = [*([axis] for axis in batch), first, last]
        new = [math.prod(old[axis] for axis in group) for group in groups]
        return rearrange(value, old, [*batch, *first, *last], new), new

    rows = [axis for axis in range(len(x_shape)) if axis not in (*x_batch, *x_summed)]
    columns = [axis for axis in range(len(y_shape)) if axis not in (*y_batch, *y_summed)]
    x, left = matrices(x, x_shape, x_batch, rows, x_summed)
    y, right = matrices(y, y_shape, y_batch, y_summed, columns)
    return reshape(Node("MatMul", x, y), [*left[:-1], right[-1]], shape)


def _convolve(equation: Any, x: Value, kernel: Value) -> Value:
    """ONNX has the channels first. Runtimes cancel the transposes between layers."""
    params = equation.params
    if max(*params["lhs_dilation"], params["batch_group_count"]) > 1:
        return Unsupported("transposed convolution", x, kernel)
    x_axes, kernel_axes, out_axes = params["dimension_numbers"]
    result = Node(
        "Conv",
        transpose(x, x_axes),
        transpose(kernel, kernel_axes),
        strides=params["window_strides"],
        pads=_edges(params["padding"]),
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return transpose(result, np.argsort(out_axes))


def _pool(operator: str, equation: Any, x: Value, **attributes: Any) -> Value:
    params = equation.params
    window, strides, padding = (
        params[k] for k in ("window_dimensions", "window_strides", "padding")
    )
    spatial, dilations = slice(1, -1), (*params["base_dilation"], *params["window_dilation"])
    if len(window) < 3 or max(window[0], window[-1], strides[0], strides[-1], *dilations) > 1:
        return Unsupported(f"{equation.primitive.name} that is dilated or over channels", x)
    axes = [0, len(window) - 1, *range(len(window))[spatial]]
    attributes |= {"kernel_shape": window[spatial], "strides": strides[spatial]}
    result = Node(operator, transpose(x, axes), pads=_edges(padding[spatial]), **attributes)
    return transpose(result, np.argsort(axes))


def _sum_pool(equation: Any, x: Value) -> Value:
    size = _like_input(equation, math.prod(equation.params["window_dimensions"]))
    return Node("Mul", _pool("AveragePool", equation, x, count_include_pad=1), size)


_NAMESAKES = ("abs", "add", "cos", "div", "erf", "exp", "floor", "log", "min", "mul", "neg", "pow")
RULES: dict[str, Rule] = {
    **{name: _same(name.title()) for name in (*_NAMESAKES, "sign", "sin", "sqrt", "sub", "tanh")},
    **{name: _logical(name.title()) for name in ("and", "not", "or")},
    **dict.fromkeys(("copy", "stop_gradient"), lambda e, x: x),
    "max": _max,
    "logistic": _same("Sigmoid"),
    "square": lambda e, x: Node("Mul", x, x),
    "integer_pow": lambda e, x: Node("Pow", x, _like_input(e, e.params["y"])),
    "rsqrt": lambda e, x: Node("Reciprocal", Node("Sqrt", x)),
    "erfc": lambda e, x: Node("Sub", _like_input(e, 1), Node("Erf", x)),
    "expm1": lambda e, x: Node("Sub", Node("Exp", x), _like_input(e, 1)),
    "log1p": lambda e, x: Node("Log", Node("Add", x, _like_input(e, 1))),
    "eq": _same("Equal"),
    "ne": lambda e, x, y: Node("Not", Node("Equal", x, y)),
    "lt": _same("Less"),
    "le": _same("LessOrEqual"),
    "gt": _same("Greater"),
    "ge": _same("GreaterOrEqual"),
    "is_finite": lambda e, x: Node("Less", Node("Abs", x), _like_input(e, np.inf)),
    "select_n": _select,
    "convert_element_type": lambda e, x: cast(x, e.params["new_dtype"]),
    "reduce_sum": _reduce("ReduceSum"),
    "reduce_max": _reduce("ReduceMax"),
    "reduce_min": _reduce("ReduceMin"),
    "argmax": _index_of("ArgMax"),
    "reshape": _rearrange,
    "squeeze": lambda e, x: reshape(x, *_shapes(e)),
    "transpose": _rearrange,
    "broadcast_in_dim": _broadcast,
    "tile": lambda e, x: Node("Tile", x, sizes(e.params["reps"])),
    "iota": _iota,
    "slice": _slice,
    "rev": _reverse,
    "split": _split,
    "unstack": _split,
    "concatenate": lambda e, *inputs: Node("Concat", *inputs, axis=e.params["dimension"]),
    "stack": _stack,
    "pad": _pad,
    "dot_general": _dot,
    "conv_general_dilated": _convolve,
    "reduce_window_max": functools.partial(_pool, "MaxPool"),
    "reduce_window_sum": _sum_pool,
}
