"""The checkout's `.cache` folder. Entries are named by content, so it can move between machines."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from .. import files

FOLDER = Path(__file__).resolve().parents[2] / ".cache"


def entry(kind: str, *identity: str) -> Path:
    """The file for the value that `identity` determines."""
    return FOLDER / kind / hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


def read(path: Path) -> str | None:
    try:
        return path.read_text(encoding="utf-8")
    except FileNotFoundError:
        return None


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    files.replace(path, text.encode())
