"""The on-disk cache of compilations. Whatever goes wrong with it only costs a compilation."""

from __future__ import annotations

import functools
import hashlib
import os
import platform
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

_MOST_BYTES = 512 << 20
_DIGEST_BYTES = hashlib.sha256().digest_size
_SUFFIX = ".entry"


@functools.cache
def version() -> str:
    """Changes with any file of the compiler or of its libraries, so also within a release."""
    stamps = [platform.machine(), *map(stamp, sorted(_compiler_files()))]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()


def _compiler_files() -> Iterator[Path]:
    patterns = {"passes": "**/*.py", "gpujit": "**/*.py", "llvmlite": "*.py", "islpy": "*.py"}
    for package, pattern in patterns.items():
        if (spec := find_spec(package)) and spec.origin:
            yield from Path(spec.origin).parent.glob(pattern)


def stamp(path: Path) -> tuple[str, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return str(path), status.st_size, status.st_mtime_ns


class Entry:
    """The place of the value that `identity` determines."""

    def __init__(self, *identity: str | bytes) -> None:
        self._folder = _folder()
        key = hashlib.sha256()
        for part in (version(), *identity) if self._folder else ():
            data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
            key.update(len(data).to_bytes(8) + data)
        self._name = key.hexdigest() + _SUFFIX

    def read(self) -> bytes | None:
        if self._folder is None:
            return None
        try:
            with (self._folder / self._name).open("rb") as file:
                # An entry holds code that we will run.
                if os.fstat(file.fileno()).st_uid != os.geteuid():
                    return None
                digest, value = file.read(_DIGEST_BYTES), file.read()
                with suppress(OSError):
                    os.utime(file.fileno())
        except OSError:
            return None
        return value if digest == self._digest(value) else None

    def write(self, value: bytes) -> None:
        if self._folder is None:
            return
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor, temporary = tempfile.mkstemp(_SUFFIX, dir=self._folder)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(self._digest(value) + value)
                Path(temporary).replace(self._folder / self._name)
            finally:
                Path(temporary).unlink(missing_ok=True)
            _trim(self._folder)

    def _digest(self, value: bytes) -> bytes:
        return hashlib.sha256(self._name.encode() + value).digest()


def _folder() -> Path | None:
    if (chosen := os.environ.get("POLLY_CACHE_DIR")) is not None:
        return Path(chosen) if chosen else None
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opt-py"
    except RuntimeError:
        return None


def _trim(folder: Path) -> None:
    """Removes the entries that have gone unused for longest."""
    total = 0
    stamps = filter(None, map(stamp, folder.glob(f"*{_SUFFIX}")))
    for path, size, _ in sorted(stamps, key=lambda each: -each[2]):
        total += size
        if total > _MOST_BYTES:
            Path(path).unlink(missing_ok=True)
