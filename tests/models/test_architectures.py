import torch

from interp.recipes.building import build
from interp.recipes.loading import load_recipe
from tests.helpers import quadratic_logits


def test_the_quadratic_network_is_its_formula():
    task, model = build(load_recipe("cyclic"))
    torch.testing.assert_close(model(task.probe.inputs), quadratic_logits(model.state_dict()))


def test_a_sparse_start_has_s_ones_a_neuron_spread_over_the_bits():
    _, model = build(load_recipe("parity", {"model.width": 5000}))
    assert model.W_in.unique().tolist() == [0, 1]
    assert (model.W_in.sum(1) == 2).all()
    assert model.W_in.sum(0).min() > 140


def test_relative_attention_is_its_formula():
    sizes = {
        "model.heads": 2,
        "model.d_model": 16,
        "model.layers": 1,
        "model.init_std": 0.5,
        "task.length": 9,
    }
    task, model = build(load_recipe("markov", sizes))
    tokens, state = task.probe.inputs[:20], model.state_dict()
    traced, embedding = model.trace(tokens), state["embed.W_E"]
    stream = embedding[tokens[0]]
    output = stream.clone()
    for head in range(2):
        q, k, v, o, r = (state[f"blocks.0.attn.W_{name}"][head] for name in [*"QKVO", "rel"])
        for i in range(9):
            scores = [stream[i] @ q @ (stream[j] @ k + r[i - j]) / 8**0.5 for j in range(i + 1)]
            weights = torch.stack(scores).softmax(0)
            torch.testing.assert_close(traced.attention[0, 0, head, i, : i + 1], weights)
            output[i] += weights @ stream[: i + 1] @ v @ o
        torch.testing.assert_close(
            traced.offset_scores[0, head], (embedding @ q @ r.T).mean(0) / 8**0.5
        )
    torch.testing.assert_close(traced.logits[0], output @ state["unembed.W_U"])
