import numpy as np
import pytest
import xarray as xr

from interp.results.findings.training import loss_drops
from interp.results.nodes import Curve
from interp.results.thinning import envelope
from interp.results.transitions import changes, largest_change

STEPS = np.arange(0, 4001, 10)


def sigmoid(midpoint, width, steps=STEPS):
    """From 10% to 90% over `width`."""
    return (1 + np.tanh(np.log(9) * (steps - midpoint) / width)) / 2


@pytest.mark.parametrize("steps", [STEPS, np.unique(np.geomspace(1, 4000, 300).astype(int))])
def test_a_planted_change_has_its_onset_midpoint_and_end(steps):
    (change,) = changes(Curve(steps, 2 + 3 * sigmoid(1000, 400, steps)))
    assert change == pytest.approx((800, 1000, 1200, 2, 5), rel=0.01)


def test_a_plateau_parts_two_drops():
    curve = Curve(STEPS, 1 - 0.7 * sigmoid(500, 200) - 0.3 * sigmoid(2500, 400))
    assert [change.midpoint for change in changes(curve)] == pytest.approx([500, 2500], abs=10)
    assert largest_change(curve, -1).size == pytest.approx(-1, abs=0.01)
    assert largest_change(curve, +1) is None


def test_a_rise_and_a_fall_are_two_changes():
    rise, fall = changes(Curve(STEPS, sigmoid(1000, 200) - sigmoid(3000, 200)))
    assert (rise.midpoint, fall.midpoint) == pytest.approx((1000, 3000), abs=10)


@pytest.mark.parametrize(
    "values", [np.zeros(401), np.ones(401), np.random.default_rng(0).normal(size=401)]
)
def test_constants_and_noise_have_no_change(values):
    assert changes(Curve(STEPS, values)) == []


def test_thinning_keeps_every_spike():
    values = np.zeros(100_000)
    values[[7, 54_321]] = 5, -3
    steps, kept = envelope(Curve(np.arange(100_000), values))
    assert len(steps) < 2000
    assert steps[kept != 0].tolist() == [7, 54_321]


def test_a_change_within_one_interval_is_not_placed_more_finely():
    (change,) = changes(Curve(STEPS, 1.0 * (STEPS > 500)))
    assert (change.onset, change.end) == (500, 510)


def test_a_fall_that_only_undoes_a_spike_is_no_drop_in_the_loss():
    loss = 1 + 0.4 * (sigmoid(500, 50) - sigmoid(800, 50)) - sigmoid(2500, 200)
    metrics = xr.Dataset({"train_loss": ("step", loss)}, {"step": STEPS})
    _, (drop,) = loss_drops(xr.DataTree.from_dict({"metrics": metrics}))
    assert drop.midpoint == pytest.approx(2500, abs=10)
