import pytest
import torch

from interp.recipes.loading import load_recipe
from interp.training.baselines import _Linearised
from interp.training.flows import Langevin, ProjectedDescent
from interp.training.ridge import kernel_ridge, ridge
from interp.training.trainer import Trainer
from tests.helpers import randn


def test_ridge_is_scikit_learns_with_leave_one_out():
    linear = pytest.importorskip("sklearn.linear_model")
    features = randn(40, 30).double()
    targets = features[:, :1] + 3 + randn(40, 1, seed=1)
    largest = torch.linalg.matrix_norm(features - features.mean(0), 2) ** 2
    penalties = (largest * torch.logspace(-9, 1, 21).double()).numpy()
    theirs = linear.RidgeCV(penalties).fit(features.numpy(), targets[:, 0].numpy())
    weights, intercept = ridge(features, targets)
    assert weights[:, 0].numpy() == pytest.approx(theirs.coef_, abs=1e-6)
    assert float(intercept) == pytest.approx(theirs.intercept_, abs=1e-6)


def test_the_kernel_learns_a_smooth_function_and_not_noise():
    inputs, queries = randn(300, 2), randn(100, 2, seed=1) / 2
    predicted = kernel_ridge(inputs, inputs[:, :1].sin(), queries)
    assert (predicted - queries[:, :1].sin()).abs().max() < 0.01
    assert kernel_ridge(inputs, randn(300, 1, seed=2), queries).std() < 0.2


def test_the_tangent_model_is_the_network_to_first_order_and_linear():
    model = Trainer(load_recipe("beyond-kernels", {"model.width": 8}), torch.device("cpu")).model
    tangent, inputs = _Linearised(model.double()), randn(5, 50).double()
    outputs = [tangent(inputs)]
    for size in (1e-6, 1 - 1e-6):
        for weights in model.parameters():
            weights.data += size
        outputs.append(tangent(inputs))
        if size < 0.1:
            torch.testing.assert_close(outputs[1], model(inputs), atol=1e-9, rtol=0)
    torch.testing.assert_close((outputs[1] - outputs[0]) * 1e6, outputs[2] - outputs[0])


def test_the_normalised_flow_descends_the_loss_of_the_normalised_neuron():
    root, target = randn(4, 4).double(), randn(4, seed=1).double()
    metric, weights = root @ root.T, randn(1, 4, seed=2).double().requires_grad_()
    flow = ProjectedDescent(weights, metric)
    free = weights.detach().clone().requires_grad_()
    (free @ target / (free @ metric @ free.T).sqrt()).sum().backward()
    (weights @ target).sum().backward()
    flow.param_groups[0]["lr"] = 1e-7
    flow.step()
    moved = (weights - free).detach() / 1e-7
    torch.testing.assert_close(moved, -free.grad @ metric.inverse(), rtol=1e-3, atol=1e-4)


def test_langevin_settles_at_the_variance_of_its_temperature():
    weights = torch.zeros(5000, requires_grad=True)
    weights.grad = torch.zeros(5000)
    flow = Langevin([weights], 1, 2.0, 0.5, lambda step: torch.Generator().manual_seed(step))
    flow.param_groups[0]["lr"] = 0.01
    for _ in range(300):
        flow.step()
    assert weights.detach().var() == pytest.approx(0.5 / 2, rel=0.07)
