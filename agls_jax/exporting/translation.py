"""Translates a traced JAX function to ONNX nodes, one primitive at a time."""

from typing import Any

import numpy as np
from jax.extend.core import Literal

from agls_jax.exporting.graph import Unsupported, Value
from agls_jax.exporting.primitives import RULES

# The primitives that only call another program, with the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


def translate(program: Any, *arguments: Value) -> list[Value]:
    """Returns the outputs of a jaxpr, closed or not, for the leaves of its arguments."""
    jaxpr, consts = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *arguments], strict=True))

    def read(atom: Any) -> Value:
        dtype = atom.aval.dtype
        return np.asarray(atom.val, dtype) if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        results = _apply(equation, *map(read, equation.invars))
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _apply(equation: Any, *inputs: Value) -> list[Value]:
    name, params = equation.primitive.name, equation.params
    if name in _CALLS:
        return translate(params[_CALLS[name]], *inputs)
    if None in params.get("branches_platforms", ()):  # The default of `lax.platform_dependent`.
        return translate(params["branches"][-1], *inputs[1:])
    if name not in RULES:
        return [Unsupported(name, *inputs)] * len(equation.outvars)
    result = RULES[name](equation, *inputs)
    return result if equation.primitive.multiple_results else [result]
