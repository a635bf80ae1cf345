"""Each pass finds its mechanism in a trained run, and nothing in its control."""

import json

import numpy as np
import pytest
import xarray as xr

import interp
from interp.recipes.building import build
from interp.recipes.catalog import SHOWCASES
from interp.recipes.loading import load_recipe
from tests.conftest import SHORT
from tests.helpers import found, memorising_network, planted_run


def results_of(showcase, name):
    return interp.open_results(showcase(name) / "out")


def untrained(tmp_path, name, **overrides):
    """A history of unrelated initialisations."""
    settings = SHORT[name] | overrides
    models = {s: build(load_recipe(name, settings | {"seed": s}))[1] for s in range(8)}
    return interp.analyze(planted_run(tmp_path, name, settings, models))


@pytest.mark.parametrize("name", SHOWCASES)
def test_stored_results_equal_those_in_memory(showcase, name):
    results = results_of(showcase, name)
    xr.testing.assert_identical(results, interp.analyze(showcase(name) / "run", device="cpu"))
    summary = json.loads((showcase(name) / "out/summary.json").read_text())
    assert summary["format_version"] == results.attrs["format_version"] == 1
    assert summary["final"]["metrics"]["train_loss"] == results["metrics/train_loss"][-1]
    assert summary["findings"] and summary["warnings"] == []


def test_dft_agrees_with_numpy(showcase):
    node = results_of(showcase, "cyclic")["dft/out"]
    power = (
        np.abs(np.fft.fft(interp.open_history(showcase("cyclic") / "run").read("out").double()))
        ** 2
    )
    merged = power[..., :6] * [1, 2, 2, 2, 2, 2]
    assert node["share"].dims == ("step", "neuron", "frequency")
    np.testing.assert_allclose(node["share"], merged / power.sum(-1, keepdims=True), atol=1e-5)
    np.testing.assert_allclose(
        node["layer_share"], merged.sum(1) / power.sum((1, 2))[:, None], atol=1e-5
    )


@pytest.mark.parametrize(
    ("name", "blocks"), [("cyclic", [1, 2, 3, 4, 5]), ("symmetric", ["(2,1)", "(1,1,1)"])]
)
def test_trained_group_networks_are_pure_and_near_the_optimum(showcase, name, blocks):
    results = results_of(showcase, name)
    assert found(results, "purity")[0].values["last"] > 0.98
    assert found(results, "in_use")[0].values["in_use"] == blocks
    assert 0.85 < results["margin/margin"][-1] / results["margin/optimum"] <= 1 + 1e-5


@pytest.mark.parametrize("name", ["cyclic", "symmetric"])
def test_random_weights_have_no_spectrum_and_no_margin(tmp_path, name):
    results = untrained(tmp_path, name)
    assert found(results, "at_chance") and not found(results, "purity")
    assert "not separated" in found(results, "margin")[0].text


@pytest.mark.parametrize(("name", "order"), [("C11", 11), ("S3", 6)])
def test_the_memorising_network_has_a_margin_but_no_purity(tmp_path, name, order):
    settings = {"task.group": name, "model.width": 2 * order**2}
    results = interp.analyze(
        planted_run(tmp_path, "cyclic", settings, {0: memorising_network(name)})
    )
    assert results["margin/margin"].item() == pytest.approx(
        1 / (2 * order**2 * (2 + 1 / 16) ** 1.5)
    )
    assert found(results, "at_chance") and not found(results, "purity")


@pytest.mark.parametrize(
    "change", [{"model.activation": "relu"}, {"task.train_fraction": 0.9}, {"model.width": 39}]
)
def test_no_optimum_outside_the_theorem(tmp_path, change):
    assert np.isnan(untrained(tmp_path, "cyclic", **change)["margin/optimum"])


def test_the_winners_are_the_fewest_that_keep_the_accuracy(showcase):
    node = results_of(showcase, "parity")["lottery/in"]
    history = interp.open_history(showcase("parity") / "run")
    task, _ = build(load_recipe("parity", SHORT["parity"]))
    state, (x, y) = history.state_dict(history.steps[-1]), task.probe
    order = state["W_in"].norm(dim=1).argsort(descending=True)

    def accuracy(top):
        logit = (x @ state["W_in"][top].T + state["b_in"][top]).relu() @ state["W_out"][
            top
        ] + state["b_out"]
        return ((logit[:, 0] > 0) == y).float().mean()

    fewest = next(n for n in range(1, 51) if accuracy(order[:n]) >= accuracy(order) - 0.01)
    assert set(np.flatnonzero(node["winner"])) == set(order[:fewest].tolist())
    assert tuple(np.flatnonzero(node["recovered_support"])) == task.support
    hits = history.state_dict(0)["W_in"][:, list(task.support)].sum(1)
    np.testing.assert_array_equal(node["init_hits"], hits)
    assert node["movement"][0] == 0 < node["movement"][-1]


def test_random_labels_give_no_winners_and_no_support(tmp_path):
    settings = SHORT["parity"] | {"task.label_noise": 0.5, "train.steps": 600}
    results = interp.analyze(interp.train("parity", out=tmp_path, overrides=settings, device="cpu"))
    assert not [kind for kind in ("hidden_progress", "gap", "escape") if found(results, kind)]
    assert not results["lottery/in/winner"].any()
    assert not results["lottery/in/recovered_support"].any()
    assert not found(results, "luck")


def test_the_markov_run_has_three_phases_an_induction_head_and_a_zigzag(showcase):
    results = results_of(showcase, "markov")
    phases = [phase["strategy"] for phase in found(results, "phases")[0].values["phases"]]
    assert phases == ["uniform", "unigram", "bigram"]
    assert list(found(results, "induction")[0].values["heads"]) == ["1.0"]
    assert list(found(results, "previous_token")[0].values["heads"]) == ["0.0"]
    assert found(results, "even_odd")[0].values["head"] == "0.0"
    [lead] = [each.values for each in found(results, "lead") if each.node == "positions"]
    second, pattern = (
        found(results, "loss")[0].values["drops"][1],
        found(results, "even_odd")[0].values,
    )
    assert lead["against"] == "second loss drop"
    assert lead["onset_lead"]["steps"] == second["onset"] - pattern["onset"]
    assert results["positions/profile"].attrs["kind"] == "scores"


def test_an_untrained_transformer_has_none_of_them(tmp_path):
    results = untrained(tmp_path, "markov")
    assert found(results, "no_induction") and found(results, "no_even_odd")
    assert not found(results, "previous_token")
    assert "uniform throughout" in found(results, "phases")[0].text
