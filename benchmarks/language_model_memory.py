"""Peak memory and time of `interp analyze` over 20 distilgpt2-sized checkpoints, against 2.

It writes 7 GB to a temporary folder. All passes that apply run, as they do without flags.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COUNTS = (2, 20)
WRITE = """
import sys, torch, transformers
torch.manual_seed(0)
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6))
for step in range(int(sys.argv[2])):
    model.save_pretrained(f"{sys.argv[1]}/checkpoint-{step}")
    for parameter in model.parameters():
        parameter.data += 1e-3 * torch.randn(parameter.shape[-1])
"""


def analyse(source: Path, out: Path, count: int) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a process of its own."""
    words = [
        "analyze",
        str(source),
        "--out",
        str(out),
        "--steps",
        f"0:{count - 1}",
        "--device",
        "cpu",
    ]
    started = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-m", "interp", *words], stdout=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the analysis failed")
    return time.monotonic() - started, usage.ru_maxrss / (
        2**30 if sys.platform == "darwin" else 2**20
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "run")
        subprocess.run(
            [sys.executable, "-c", WRITE, source, str(COUNTS[-1])],
            check=True,
            stderr=subprocess.DEVNULL,
        )
        (few_s, few_gb), (many_s, many_gb) = (
            analyse(source, Path(folder, str(n)), n) for n in COUNTS
        )
    print(f"peak memory: {few_gb:.2f} GB and {many_gb:.2f} GB, a ratio of {many_gb / few_gb:.2f}")
    each = (many_s - few_s) / (COUNTS[1] - COUNTS[0])
    print(f"time: {few_s:.0f} s and {many_s:.0f} s, or {each:.1f} s a checkpoint")


if __name__ == "__main__":
    main()
