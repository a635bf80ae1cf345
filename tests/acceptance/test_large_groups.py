import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow
SPECTRUM = """
import re, sys, time, torch, interp
started = time.monotonic()
group = interp.groups.get_group(sys.argv[1])
characters = torch.stack([torch.tensor(irrep.character) for irrep in group.irreps])
share = interp.probes.irrep_spectrum(characters.float(), group).share
assert torch.allclose(share, torch.eye(len(share)), atol=1e-5)
peak = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]  # ru_maxrss is inherited
print(time.monotonic() - started, int(peak) / 2**20)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize("name", ["S6", "A7", "S7"])
def test_large_groups_fit_in_4_gb(name):
    seconds, gigabytes = map(
        float, subprocess.check_output([sys.executable, "-c", SPECTRUM, name]).split()
    )
    print(f"{name}: {seconds:.1f} s, {gigabytes:.2f} GB")
    assert gigabytes < 4
