"""Runs the checkout's commands as a user would, whether or not they are installed."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SEARCH_PATH = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
_LAUNCHER = ROOT / "test" / "launch.py"


def command_line(name):
    """The words that start `python`, or a command such as `opt-py`."""
    return [sys.executable] if name == "python" else [sys.executable, str(_LAUNCHER), name]


def environment(**variables):
    return os.environ | {"PYTHONPATH": SEARCH_PATH} | {k: str(v) for k, v in variables.items()}


def command(name, *arguments, stdin="", status=0, cwd=None, **variables):
    """Runs a command with these environment variables, and asserts its exit status."""
    __tracebackhide__ = True
    done = subprocess.run(
        [*command_line(name), *arguments],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        cwd=cwd,
        env=environment(**variables),
        check=False,
    )
    assert done.returncode == status, f"{name} gives status {done.returncode}:\n{done.stderr}"
    return done
