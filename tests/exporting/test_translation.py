import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from jax import lax

from agls_jax.datasets import pixels
from agls_jax.errors import InputError
from agls_jax.exporting import resizing
from agls_jax.exporting.graph import BATCH, INPUT, Port, to_model
from agls_jax.exporting.translation import translate
from agls_jax.networks.bicubic import resize_bicubic

SHAPE = (6, 5, 4)
KERNEL = np.random.default_rng(0).normal(size=(3, 2, 2, 8)).astype(np.float32)
ACTIVATIONS = (
    *(nn.gelu, nn.silu, nn.elu, nn.leaky_relu, nn.softplus, nn.relu6, nn.hard_swish, nn.selu),
    *(nn.softmax, nn.standardize, jnp.sign, jnp.floor, jnp.sin, jnp.cos, jnp.copy),
    lambda x: nn.gelu(x, approximate=False),
    lambda x: jnp.abs(x) ** 1.5 * ((x <= 1) & ~(x >= 0.5) | (x == 2)),
)
FUNCTIONS = {
    "activations": lambda x: jnp.stack([function(x) for function in ACTIVATIONS], 2),
    "convolution": lambda x: lax.conv_general_dilated(
        x, KERNEL, (2, 1), [(2, 0), (1, 3)], None, (1, 2), ("NHWC", "HWIO", "NHWC"), 2
    ),
    "pools": lambda x: nn.max_pool(nn.avg_pool(x, (2, 3), (1, 2), "SAME"), (3, 2), (2, 1), "SAME"),
    "attention": lambda x: jax.nn.dot_product_attention(x, x[:, ::-1], x**3),
    "slices": lambda x: jnp.pad(x[:, 1::2, -1], [(0, 0), (2, 0), (0, 1)], constant_values=3),
    "splits": lambda x: jnp.unstack(jnp.split(x, [1], 2)[1], axis=1)[2].min(1),
    "batch_size": lambda x: (
        jnp.concatenate([x, -x])[len(x) :].reshape(len(x), -1)
        + jnp.tile(np.arange(120.0), (len(x), 1))
    ),
    "checkpoint": jax.checkpoint(lambda x: jnp.einsum("bhwc,bhvc->bvw", x, x[:, :, :3])),
    "unused_result": lambda x: (jnp.sort(x), x.argmax(2) + jnp.arange(4.0))[1],
}


def session(source, value, rank):
    result = Port("result", "float32", tuple(f"size{axis}" for axis in range(rank)))
    model = to_model(source, {result: value})
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString())


def exported(function):
    program = jax.make_jaxpr(function)(jax.ShapeDtypeStruct((BATCH, *SHAPE), np.float32))
    (value,) = translate(program, INPUT)
    return session(Port("x", "float32", ("batch", *SHAPE)), value, program.out_avals[0].ndim)


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_function_gives_jaxs_values_at_any_batch_size(function):
    x = np.random.default_rng(1).normal(size=(3, *SHAPE)).astype(np.float32)
    expected, graph = np.asarray(jax.jit(function)(x)), exported(function)
    for size in (1, 3):
        (result,) = graph.run(None, {"x": x[:size]})
        np.testing.assert_allclose(result, expected[:size], rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: jnp.sort(x).cumsum(1), "cumsum, sort"),
        (lambda x: lax.conv_transpose(x[..., :2], KERNEL, (2, 2), "SAME"), "transposed conv"),
        (lambda x: (x.astype(int) & 3) * 1.0, "bitwise and"),
    ],
)
def test_what_cannot_be_translated_is_named(function, named):
    with pytest.raises(InputError, match=named):
        exported(function)


@pytest.mark.parametrize("resize", ["crop", "stretch"])
def test_images_of_any_size_are_resized_as_for_predict(resize):
    source = Port("images", "uint8", ("batch", "height", "width", 3))
    graph, rng = session(source, resizing.to_side(INPUT, 28, resize), 4), np.random.default_rng(0)
    for size in [(28, 28), (9, 9), (1, 1), (12, 7), (13, 90), (29, 28), (301, 444), (60, 41)]:
        # Pillow rounds after each of its two passes, whose order is its own choice. Each rounding
        # may move a pixel by a level. In this range of values, neither pass clips.
        tolerance, values = (0.01, (0, 256)) if max(size) <= 28 else (2, (50, 200))
        images = rng.integers(*values, size=(2, *size, 3), dtype=np.uint8)
        reduced = (pixels.fit_array(image, (28, 28, 3), resize, enlarge=False) for image in images)
        expected = [resize_bicubic(image, 28) for image in reduced]
        np.testing.assert_allclose(graph.run(None, {"images": images})[0], expected, atol=tolerance)
