import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
REPOSITORY = Path(__file__).parents[2]


def test_the_wheel_runs_the_demo_in_a_new_environment(tmp_path):
    def run(*words):
        return subprocess.run(
            words, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    run(sys.executable, "-m", "build", "--outdir", tmp_path, REPOSITORY)
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "torch==2.13.0")
    run("venv/bin/pip", "install", next(tmp_path.glob("*.whl")))
    assert run("venv/bin/interp", "demo").endswith(f"{tmp_path}/reports/index.html\n")
    assert len(list(tmp_path.glob("reports/*/report.html"))) == 4
