"""`interp --help`, beside a Python that does nothing."""

import subprocess
import sys
from pathlib import Path

from timing import race

COMMANDS = {
    "interp --help": [Path(sys.executable).with_name("interp"), "--help"],
    "python -c pass": [sys.executable, "-c", "pass"],
}

if __name__ == "__main__":
    cases = {
        name: lambda _, words=words: subprocess.run(words, check=True, capture_output=True)
        for name, words in COMMANDS.items()
    }
    for name, seconds in race(cases, rounds=11)[0].items():
        print(f"{name}: {seconds:.3f} s")
