"""`launch.py opt-py ARGS`: a command of this checkout, with its PTX checked by ptxas."""

import importlib
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    # By its path, because the rest of the support package takes long to import.
    ptx = runpy.run_path(str(Path(__file__).parent / "support" / "ptx.py"))
    ptx["assemble_every_compilation"]()
    name = sys.argv.pop(1).removesuffix("-py").replace("++", "xx")
    sys.exit(importlib.import_module(f"tools.{name}").main())
