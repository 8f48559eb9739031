"""Measures the runtime's copies, pools and cost per region: `python -m tools.benchmark.runtime`."""

from __future__ import annotations

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from ..dev import native


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=512, help="the size of the largest copies")
    parser.add_argument("--emulate", action="store_true", help="check the program on the emulator")
    arguments = parser.parse_args()
    native.build_if_stale()
    environment = os.environ | {
        "POLLY_DEVICE": "emulator" if arguments.emulate else "cuda",
        "POLLY_MANAGED_BACKING": "pinned",
    }
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "runtime")
        command = [
            *shlex.split(os.environ.get("CC", "cc")),
            *(*native.COMPILE_FLAGS, f"-I{native.PACKAGE / 'runtime'}"),
            *(str(Path(__file__).with_suffix(".c")), str(native.IN_PLACE / native.STATIC), "-ldl"),
        ]
        subprocess.run([*command, "-o", program], check=True)
        size = str(arguments.mebibytes)
        return subprocess.run([program, size], env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
