"""`clang++-py`: clang++, with the program's loops offloaded."""

from __future__ import annotations

import sys

from .driver.main import Driver

main = Driver(name="clang++-py", compiler="clang", first=("--driver-mode=g++",)).main

if __name__ == "__main__":
    sys.exit(main())
