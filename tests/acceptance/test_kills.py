import numpy as np
import pytest

from tests.training.killing import kill_and_resume

pytestmark = pytest.mark.slow


def test_thirty_kills_at_random_moments(tmp_path):
    counts = kill_and_resume(tmp_path, np.random.default_rng(0).uniform(0, 0.1, 30), steps=5000)
    print("checkpoints after each kill:", counts)
    assert counts == sorted(counts) and counts[-1] > counts[0]
