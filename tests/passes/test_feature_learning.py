"""Sparse attention, features and spikes: each is found where it is, and not in its control."""

import numpy as np
import pytest
import torch

import interp
from interp import InterpError, plots
from interp.recipes.building import build
from interp.recipes.loading import load_recipe
from tests.helpers import found, panel_functions, randn, record


def analysed(folder, recipe, settings, passes):
    results = interp.analyze(interp.train(recipe, out=folder, overrides=settings), passes=passes)
    for key in plots.figures(results):
        assert len(panel_functions(key)) == 1, key
    return results


def test_attention_gathers_on_the_relevant_bits(tmp_path):
    settings = {"task.bits": 30, "train.steps": 100, "record.schedule": 20, "task.test_size": 256}
    results = analysed(tmp_path, "sparse-and", settings, ["relevance"])
    (finding,) = found(results, "relevance")
    assert finding.values["chance"] == 3 / 31 and finding.values["last"] > 5 * 3 / 31
    assert found(interp.analyze(tmp_path, steps="0", passes=["relevance"]), "no_relevance")


@pytest.mark.parametrize(("frozen", "kind"), [([], "features"), (["W_in", "b_in"], "lazy")])
def test_features_are_learned_unless_the_layer_is_frozen(tmp_path, frozen, kind):
    settings = {"task.bits": 16, "task.degree": 3, "model.width": 32, "train.steps": 500}
    settings |= {"train.frozen": frozen, "train.lr": 0.01, "task.test_size": 512}
    settings |= {"record.baselines": [] if frozen else ["frozen", "tangent"]}
    results = analysed(tmp_path, "beyond-kernels", settings, ["features"])
    assert found(results, kind)
    if not frozen:
        (values,) = (each.values for each in found(results, "baselines"))
        assert values["network"] > 0.95 > 0.85 > values["baselines"]["frozen"] > 0.65
        assert "frozen first layer" in [trace.name for trace in plots.loss(results).data]


@pytest.mark.parametrize(("eta", "spiked"), [(16, True), (1, False)])
def test_only_a_large_step_adds_a_spike(tmp_path, eta, spiked):
    settings = {"task.dimension": 128, "model.width": 256, "task.train_size": 1024}
    results = analysed(tmp_path, "spike", settings | {"train.lr": eta * 8.0}, ["spikes"])
    node = results["spikes"].to_dataset().sel(matrix="W_in")
    assert node["spikes"].values.tolist() == [0, spiked, spiked]
    assert node["edge"].values == pytest.approx(1 + 2**0.5, rel=0.03)
    assert [each.values["last"] > 0.7 for each in found(results, "overlap")] == [True] * spiked


def test_anyones_matrix_is_measured_against_a_given_direction(tmp_path):
    direction = torch.eye(40)[3]
    planted = torch.outer(direction, randn(90, seed=1))
    run = record(tmp_path, {s: {"w": randn(40, 90) + 3 * (s >= 6) * planted} for s in range(10)})
    results = interp.analyze(
        run, passes=["spikes"], options={"spikes.direction": [*direction.tolist()]}
    )
    assert found(results, "spike")[0].values["step"] == 6
    assert found(results, "overlap")[0].values["last"] > 0.8
    with pytest.raises(InterpError, match="2 entries, which fits no side of w"):
        interp.analyze(run, passes=["spikes"], options={"spikes.direction": [1.0, 0.0]})


def drawn(recipe, **settings):
    task = build(load_recipe(recipe, {f"task.{k}": v for k, v in settings.items()}))[0]
    return task, *task.draw(40_000, torch.Generator().manual_seed(0), torch.device("cpu"))


def test_the_tasks_have_their_stated_distributions():
    task, inputs, labels = drawn("sparse-and")
    assert torch.equal(labels.bool(), (inputs[:, list(task.support)] > 0).all(1))
    assert labels.float().mean() == pytest.approx(0.5, abs=0.01)
    task, inputs, labels = drawn("beyond-kernels")
    relevant = inputs[:, list(task.support)]
    assert torch.equal(2.0 * labels - 1, relevant.prod(1))
    assert (relevant.sum(1).abs() == 7).float().mean() == pytest.approx(0.5 + 1 / 128, abs=0.01)
    task, inputs, labels = drawn("flows", dimension=8, spike=9, alignment=0.6)
    along = inputs @ task.anatomy()["direction"]
    assert torch.linalg.eigvalsh(inputs.T.cov())[-2:].tolist() == pytest.approx([1, 10], rel=0.04)
    assert along.var() == pytest.approx(1 + 9 * 0.36, rel=0.03)
    assert (float(labels.mean()), float(labels.var())) == pytest.approx((0, 1), abs=0.06)


def test_a_constant_table_is_no_spike_and_a_direction_can_be_a_file(tmp_path):
    states = {s: {"w": randn(40, 30, seed=s), "table": torch.ones(40, 30)} for s in range(3)}
    np.save(tmp_path / "v.npy", np.ones(30))
    options = {"spikes.direction": str(tmp_path / "v.npy")}
    results = interp.analyze(record(tmp_path / "run", states), passes=["spikes"], options=options)
    assert results["spikes/matrix"].values.tolist() == ["w"] and found(results, "no_spike")


def test_memorised_labels_are_not_called_features(tmp_path):
    inputs, labels = randn(120, 20), (randn(120, seed=1) > 0).long()
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(20, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2))
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    with interp.Recorder(tmp_path, schedule=20) as recorder:
        for step in range(101):
            recorder.record(step, model)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs[:60]), labels[:60]).backward()
            optimizer.step()

    def claims(**data):
        keywords = {"model": model, "data": data, "anatomy": {"hidden": "1"}}
        return found(interp.analyze(tmp_path, passes=["features"], **keywords), "features")

    assert not claims(inputs=inputs, labels=labels, train_mask=torch.arange(120) < 60)
    assert "Memorising does that too" in claims(inputs=inputs[:60], labels=labels[:60])[0].text
