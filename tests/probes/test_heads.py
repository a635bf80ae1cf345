import pytest
import torch

from interp import InterpError
from interp.probes import duplicate_token_score, induction_score, previous_token_score
from tests.helpers import ideal_induction_attention, randn, repeated_tokens, uniform_attention

TARGETS = {
    induction_score: lambda t, q, k: 1 <= k <= q and t[k - 1] == t[q],
    duplicate_token_score: lambda t, q, k: k < q and t[k] == t[q],
    previous_token_score: lambda t, q, k: k == q - 1,
}


def test_the_ideal_and_the_uniform_head():
    heads = torch.stack([ideal_induction_attention(), uniform_attention(101)])
    score, chance = induction_score(heads, repeated_tokens())
    assert score.tolist() == pytest.approx([1, 0.013569], abs=1e-6)
    assert chance.item() == pytest.approx(0.013569, abs=1e-6)


@pytest.mark.parametrize("probe", TARGETS)
def test_scores_equal_their_definitions(probe):
    tokens = torch.randint(3, (4, 9), generator=torch.Generator().manual_seed(1))
    attention = (randn(2, 4, 3, 9, 9) + uniform_attention(9).log()).softmax(-1)
    per_query = []
    for sequence, row in enumerate(tokens.tolist()):
        for query in range(9):
            if keys := [key for key in range(9) if TARGETS[probe](row, query, key)]:
                per_query.append(attention[:, sequence, :, query][..., keys].sum(-1))
    torch.testing.assert_close(probe(attention, tokens).score, torch.stack(per_query).mean(0))


@pytest.mark.parametrize("probe", TARGETS)
def test_uniform_attention_scores_chance(probe):
    tokens = torch.randint(2, (5, 30), generator=torch.Generator().manual_seed(1))
    score, chance = probe(uniform_attention(30).expand(5, 1, 30, 30), tokens)
    assert score.item() == pytest.approx(chance.item())


def test_tokens_without_a_target_and_wrong_shapes_are_refused():
    with pytest.raises(InterpError, match="tokens that repeat"):
        induction_score(uniform_attention(5)[None], torch.arange(5))
    with pytest.raises(InterpError, match="does not fit"):
        induction_score(torch.ones(3, 2, 5, 5), torch.zeros(2, 5, dtype=torch.long))
