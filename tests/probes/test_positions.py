import pytest
import torch

from interp.probes import attention_profile, even_odd
from tests.helpers import uniform_attention

OFFSETS = torch.arange(20.0)


@pytest.mark.parametrize("size", [0.3, -0.3])
def test_a_zigzag_scores_its_size(size):
    score, agreement = even_odd(size * (OFFSETS % 2 * 2 - 1) - 0.1 * OFFSETS)
    assert (score.item(), agreement.item()) == pytest.approx((size, 1))


@pytest.mark.parametrize("profile", [2 * OFFSETS, 10.0 * (OFFSETS == 1)])
def test_a_trend_and_a_previous_token_head_score_nothing(profile):
    assert even_odd(profile) == (0, 0)


def test_a_lone_peak_scores_but_few_terms_agree():
    score, agreement = even_odd(6.0 * (OFFSETS == 5))
    assert (score.item(), agreement.item()) == pytest.approx((0.5, 0.25))


def test_the_attention_profile_recovers_scores_up_to_a_constant():
    offsets = (torch.arange(40)[:, None] - torch.arange(40)).clamp(min=0)
    scores = 0.4 * (torch.arange(40) % 2) - 0.05 * torch.arange(40)
    attention = (scores[offsets] + uniform_attention(40).log()).softmax(-1)
    profile = attention_profile(attention[None, None])[0]
    torch.testing.assert_close(profile - profile[0], scores[:16])


def test_zero_attention_is_floored_and_a_sink_is_no_zigzag():
    sink = torch.eye(40)[[0] * 40]
    assert even_odd(attention_profile(sink[None, None])).score.item() == 0
