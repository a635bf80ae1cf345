import numpy as np
import pytest
import torch

from interp.probes import ngram_strategy, strategy_kl
from interp.recipes.building import build, seeded
from interp.recipes.loading import load_recipe
from interp.tasks.markov import sample_contexts, stationary
from tests.helpers import randn


def test_a_training_fraction_splits_the_pairs():
    task, _ = build(load_recipe("symmetric", {"task.train_fraction": 0.25}))
    train, test = task.batch(None, seeded(0, "batches")), task.test
    assert (len(train.labels), len(test.labels)) == (144, 432)
    assert len({*map(tuple, train.inputs.tolist() + test.inputs.tolist())}) == 576
    assert train.labels.tolist() == [task.group.table[a, b] for a, b in train.inputs]


def test_parity_labels_are_the_product_over_a_support_that_follows_the_seed():
    task, _ = build(load_recipe("parity"))
    inputs, labels = task.batch(500, seeded(0, "batches"))
    assert torch.equal(inputs[:, list(task.support)].prod(1), 2.0 * labels - 1)
    assert abs(inputs.mean()) < 0.03
    assert build(load_recipe("parity", {"seed": 1}))[0].support != task.support
    assert build(load_recipe("parity", {"model.width": 7}))[0].support == task.support


def test_the_stationary_distribution_is_a_fixed_point():
    chains = torch.cat([(3 * randn(50, 2, 2)).softmax(-1), torch.tensor([[[0.0, 1], [1, 0]]])])
    found = stationary(chains)
    torch.testing.assert_close((found[:, None] @ chains)[:, 0], found)


@pytest.mark.parametrize(("contexts", "symbols"), [(3, 3), (4, 2)])
def test_chains_start_stationary_and_follow_their_rows(contexts, symbols):
    rows = randn(contexts, symbols).softmax(-1)
    walks = sample_contexts(rows.expand(6000, -1, -1), 21, seeded(0, "batches")).numpy()
    counts = np.zeros((contexts, symbols))
    np.add.at(counts, (walks[:, :-1], walks[:, 1:] % symbols), 1)
    np.testing.assert_allclose(counts / counts.sum(1, keepdims=True), rows, atol=0.02)
    assert (walks[:, 1:] // symbols == walks[:, :-1] % (contexts // symbols)).all()
    first, last = (np.bincount(walks[:, at], minlength=contexts) / 6000 for at in (0, -1))
    np.testing.assert_allclose(first, last, atol=0.03)


def test_the_markov_truth_is_the_distribution_of_the_next_token():
    task, _ = build(load_recipe("markov"))
    assert torch.equal(task.probe.inputs[:, 1:], task.probe.labels[:, :-1])
    surprise = -task.truth.gather(1, task.probe.labels[:, -1:]).log().mean()
    assert surprise.item() == pytest.approx(
        torch.special.entr(task.truth).sum(1).mean().item(), abs=0.07
    )


@pytest.mark.parametrize(
    ("prior", "informative"),
    [("doubly-stochastic", False), ("identical-rows", True), ("mixed", True)],
)
def test_unigrams_help_only_where_rows_are_alike(prior, informative):
    task, _ = build(
        load_recipe("markov", {"task.symbols": 4, "task.prior": prior, "task.length": 400})
    )
    gain = strategy_kl(torch.zeros(256, 4), task.truth) - strategy_kl(
        ngram_strategy(task.probe.inputs, 4, 1).log(), task.truth
    )
    assert (gain > 0.05) if informative else (gain < 0.005)


def test_the_test_prior_may_differ():
    ours, _ = build(
        load_recipe("markov", {"task.prior": "identical-rows", "task.test_prior": "dirichlet"})
    )
    assert torch.equal(ours.truth, build(load_recipe("markov"))[0].truth)


def test_repeats_have_distinct_tokens_and_many_periods():
    rows = build(load_recipe("repeats"))[0].probe.labels.tolist()
    periods = [len(set(row)) for row in rows]
    assert all(row[period:] == row[:-period] for row, period in zip(rows, periods, strict=True))
    assert set(periods) <= set(range(4, 17)) and len(set(periods)) > 8


def parity(**settings):
    return build(load_recipe("parity", {f"task.{key}": value for key, value in settings.items()}))[
        0
    ]


@pytest.mark.parametrize("noise", [0, 0.2, 0.5])
def test_label_noise_flips_that_share_and_leaves_the_inputs_and_the_test_set(noise):
    clean, noisy = parity(), parity(label_noise=noise)
    (x, y), (same_x, flipped) = (
        t.batch(40_000, torch.Generator().manual_seed(0)) for t in (clean, noisy)
    )
    assert torch.equal(x, same_x) and torch.equal(clean.test.labels, noisy.test.labels)
    assert torch.equal(y == 1, x[:, list(clean.support)].prod(1) > 0)
    assert (y != flipped).float().mean().item() == pytest.approx(noise, abs=0.01)
    assert (x.T @ x / len(x) - torch.eye(50)).abs().max() < 0.025


def test_a_finite_sample_is_fixed_and_starts_with_the_smaller_one():
    small, large = (parity(train_size=size, label_noise=0.3) for size in (20, 100))
    x, y = small.batch(2000, torch.Generator().manual_seed(0))
    assert len(x.unique(dim=0)) == len(torch.cat([x, y[:, None]], 1).unique(dim=0)) == 20
    assert all(map(torch.equal, large.seen.rows(slice(20)), small.seen))
    assert torch.equal(large.test.inputs, parity().test.inputs)


def test_exhaustive_is_every_input_once():
    assert len(parity(bits=10, exhaustive=True).batch(None, None).inputs.unique(dim=0)) == 1024
