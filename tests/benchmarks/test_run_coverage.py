"""A quick version of the simulation of what runs and `predict` promise."""

import pytest

from benchmarks.run_coverage import Ensemble, Population

# The lowest rate that 100 trials may show: three standard errors under 0.95.
FLOOR = 0.88


@pytest.mark.parametrize(
    ("ensemble", "size", "parts"),
    [
        (Ensemble(10, 3.0, noise=1.0, sharpen=3.0), 50, ("estimates", "rounds")),
        (Ensemble(2, 1.5, noise=0.3, sharpen=0.5), 1000, ("estimates", "calibrated", "study")),
        (Ensemble(10, 25.0, noise=2.0, sharpen=1.0), 200, ("estimates", "rounds", "calibrated")),
    ],
)
def test_each_promise_holds(ensemble, size, parts):
    rates = Population(ensemble, examples=20_000).rates(size, 100, *parts)
    assert {"accuracy", "ensemble, batch of 2000", "ensemble, older model, batch of 50"} < {*rates}
    assert ("ggde's ratio" in rates) == ("study" in parts)
    assert {name: rate for name, rate in rates.items() if rate < FLOOR} == {}
