import jax
import numpy as np
import pytest

from agls_jax.datasets.dataset import Split
from agls_jax.inference.predictor import Predictor
from agls_jax.runtime.mesh import Layout
from agls_jax.runtime.placement import Placement
from tests import tiny

NET = tiny.classifier(tiny.Net())


@pytest.mark.parametrize("count", [5, 1100])
def test_prediction_keeps_every_member_and_every_image(count, monkeypatch):
    monkeypatch.setattr(Layout, "choose", lambda *_: Layout(2, 2, 1))
    variables, images = tiny.initial(NET, tiny.members(ensemble__size=3)), tiny.examples(count)[0]
    predict = Predictor(NET, Placement(splits_batch=True))
    expected = jax.vmap(lambda member: NET.forward(member, images)[0].logits)(variables)
    np.testing.assert_allclose(
        predict(variables, Split.from_arrays(images)).logits, expected, atol=1e-5
    )
