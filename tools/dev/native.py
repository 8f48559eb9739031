"""Builds libGPURuntime. setup.py runs this file too, so it imports only the standard library."""

from __future__ import annotations

import compileall
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[2] / "gpujit"
IN_PLACE = PACKAGE / "lib"
SHARED, STATIC = "libGPURuntime.so", "libGPURuntime.a"
SAMPLER = "libGPUSampler.so"
_LIBRARIES = (SHARED, STATIC, SAMPLER)

COMPILE_FLAGS = ("-std=c11", "-D_GNU_SOURCE", "-O2", "-fPIC", "-fvisibility=hidden", "-pthread")
LINK_FLAGS = ("-shared", f"-Wl,-soname,{SHARED}", "-Wl,-z,nodelete", "-ldl", "-lpthread")
_SAMPLER_FLAGS = ("-shared", "-ldl", "-lrt", "-lpthread")
STRICT_FLAGS = ("-Wall", "-Wextra", "-Wshadow", "-Wstrict-prototypes", "-Werror")


class BuildError(Exception):
    """The C compiler is missing, or failed."""


def build(destination: Path = IN_PLACE, *, strict: bool = False) -> None:
    """Compiles the libraries into `destination`, with `$CC`, `$CFLAGS`, `$LDFLAGS` and `$AR`."""
    compiler = _words("CC") or ["cc"]
    flags = [*COMPILE_FLAGS, f"-I{PACKAGE / 'runtime'}", *(STRICT_FLAGS if strict else ())]
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination) as folder:
        scratch = Path(folder)

        def compile_one(source: Path) -> Path:
            target = scratch / f"{source.parent.name}-{source.stem}.o"
            _run([*compiler, *flags, *_words("CFLAGS"), "-c", source, "-o", target])
            return target

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_one, _files("*.c")))
        _run([*compiler, *objects, *LINK_FLAGS, *_words("LDFLAGS"), "-o", scratch / SHARED])
        _run([*(_words("AR") or ["ar"]), "rcs", scratch / STATIC, *objects])
        sampler = compile_one(PACKAGE / "sampler/sampler.c")
        _run([*compiler, sampler, *_SAMPLER_FLAGS, *_words("LDFLAGS"), "-o", scratch / SAMPLER])
        # Renaming leaves the old library whole for the processes that have it mapped.
        for name in _LIBRARIES:
            (scratch / name).replace(destination / name)


def build_if_stale() -> None:
    """Rebuilds in place unless all libraries are newer than every source."""
    newest = max(path.stat().st_mtime for path in PACKAGE.rglob("*.[ch]"))
    libraries = [IN_PLACE / name for name in _LIBRARIES]
    if not all(path.exists() and path.stat().st_mtime >= newest for path in libraries):
        build()


def compile_bytecode() -> None:
    """As pip does for an installed package. Without it, each command may start 0.3 s later."""
    for package in ("passes", "gpujit", "tools"):
        compileall.compile_dir(PACKAGE.parent / package, quiet=2)


def _files(pattern: str) -> list[Path]:
    return sorted(
        path for part in ("runtime", "emulator") for path in (PACKAGE / part).rglob(pattern)
    )


def _words(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, ""))


def _run(command: Sequence[str | Path]) -> None:
    try:
        subprocess.run(command, check=True)
    except OSError as error:
        message = f"building libGPURuntime needs a C compiler: cannot run '{command[0]}'"
        raise BuildError(message) from error
    except subprocess.CalledProcessError as error:
        raise BuildError(f"this command failed: {shlex.join(map(str, command))}") from error
