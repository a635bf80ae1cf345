import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow
SPECTRUM = """
import resource, sys, time, torch, interp
started = time.monotonic()
group = interp.groups.get_group(sys.argv[1])
characters = torch.stack([torch.tensor(irrep.character) for irrep in group.irreps])
share = interp.probes.irrep_spectrum(characters.float(), group).share
assert torch.allclose(share, torch.eye(len(share)), atol=1e-5)
print(time.monotonic() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory in Linux's unit")
@pytest.mark.parametrize("name", ["S6", "A7", "S7"])
def test_large_groups_fit_in_4_gb(name):
    seconds, gigabytes = map(
        float, subprocess.check_output([sys.executable, "-c", SPECTRUM, name]).split()
    )
    print(f"{name}: {seconds:.1f} s, {gigabytes:.2f} GB")
    assert gigabytes < 4
