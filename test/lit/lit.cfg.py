"""The lit suite. pytest runs it too; `lit -v test/lit` runs it alone.

RUN lines may use opt-py, lli-py, FileCheck, not, %python, %clang and %cc_ir, which is clang
printing analysable IR. A test that uses clang says `REQUIRES: clang`.
"""

import os
import shlex
import sys
from pathlib import Path

import lit.formats

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.insert(0, str(ROOT))

from tools.dev import frontend  # noqa: E402

config.name = "opt-py"
config.test_format = lit.formats.ShTest()
config.suffixes = [".ll", ".c"]
config.excludes = ["Inputs"]
config.test_source_root = str(HERE)
config.test_exec_root = lit_config.params.get("scratch", str(ROOT / "build" / "lit"))

config.environment |= {
    "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
    "POLLY_DEVICE": "emulator",
}


def substitute(word, *replacement):
    """Replaces a whole word, but not a part of a path, or a name that a check expects."""
    config.substitutions.append((rf"(?<![^\s|(]){word}(?!\S)", shlex.join(replacement)))


for name in ("opt-py", "lli-py"):
    # With the compiler's self-checks on, an internal error fails the test.
    substitute(name, sys.executable, str(HERE.parent / "launch.py"), name, "-polly-codegen-verify")
substitute("FileCheck", sys.executable, "-m", "filecheck")
substitute("not", "sh", "-c", '"$@"; status=$?; [ $status -gt 0 ] && [ $status -lt 126 ]', "not")
substitute("%python", sys.executable)
if clang := frontend.clang():
    config.available_features.add("clang")
    substitute("%clang", clang)
    substitute("%cc_ir", clang, *frontend.FLAGS)
