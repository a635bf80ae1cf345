"""The package installs outside the checkout and runs the demo, with and without its extras."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
REPOSITORY = Path(__file__).parents[2]
NEEDS_AN_EXTRA = {
    "lens": "train grokking --set train.steps=1",
    "tabular": "train tabular --set train.steps=1",
    "cluster": "analyze checkpoints/cyclic --out spread --scheduler tcp://127.0.0.1:1",
    "svg": "report reports/cyclic --export figures",
}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_in_a_new_environment(tmp_path, source):
    def run(*words, check=True):
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    def demo(folder):
        assert run("venv/bin/interp", "demo", "--out", folder).stdout.endswith(
            "reports/index.html\n"
        )
        assert len(list((tmp_path / folder).glob("reports/*/report.html"))) == 4

    address = f"git+file://localhost{REPOSITORY}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, REPOSITORY)
        address = next(tmp_path.glob("*.whl")).as_uri()
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "torch==2.13.0")
    run("venv/bin/pip", "install", f"interp @ {address}")
    demo(".")
    for extra, command in NEEDS_AN_EXTRA.items():
        refused = run("venv/bin/interp", *command.split(), check=False)
        [line] = [line for line in refused.stderr.splitlines() if line.startswith("error")]
        assert refused.returncode == 2 and f"pip install 'interp[{extra}] @ {address}'" in line
    run("venv/bin/pip", "install", f"interp[{','.join(NEEDS_AN_EXTRA)}] @ {address}")
    demo("again")
    for extra in ("lens", "tabular"):
        run("venv/bin/interp", *NEEDS_AN_EXTRA[extra].split())
