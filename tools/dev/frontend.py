"""C to LLVM IR through clang, with a cache that also serves machines that have no clang."""

from __future__ import annotations

import functools
import subprocess
from pathlib import Path

from gpujit._machine import find_compiler

from . import cache

FLAGS = ("-O1", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-o", "-")
"""Makes clang print its most analysable IR: with type-based alias information, but unoptimised."""


class FrontEndError(Exception):
    """clang refused the program."""


class NoClangError(FrontEndError):
    """The program is not in the cache, and there is no clang to compile it."""


@functools.cache
def clang() -> str | None:
    return find_compiler("clang")


def compile_c(source: str | Path, *flags: str) -> str:
    """The IR of a C program, given as text or as a file. `flags` come after `FLAGS`.

    The cache knows the text, the flags and the headers beside the file, but no other headers.
    """
    if isinstance(source, Path):
        parts = [source, *sorted(source.parent.glob("*.h"))]
        identity = [text for part in parts for text in (part.name, part.read_text())]
    else:
        identity = [source]
    entry = cache.entry("ir", *FLAGS, *flags, *identity)
    stamp, _, ir = (cache.read(entry) or "").partition("\n")
    compiler = clang()
    if compiler is None:
        if ir:
            return ir
        raise NoClangError(
            "this needs clang, or the .cache folder that 'python -m tools.dev prepare' fills"
        )
    current = f"{Path(compiler).resolve()} {Path(compiler).stat().st_mtime_ns}"
    if stamp != current:
        ir = _run(compiler, source, flags)
        cache.write(entry, f"{current}\n{ir}")
    return ir


def _run(compiler: str, source: str | Path, flags: tuple[str, ...]) -> str:
    # Relative names keep the checkout's place out of the IR.
    command = [compiler, "-x", "c", *FLAGS, "-fdebug-compilation-dir=.", *flags]
    if isinstance(source, Path):
        operand, folder, text = source.name, source.parent, ""
    else:
        operand, folder, text = "-", None, source
    done = subprocess.run(
        [*command, operand], input=text, cwd=folder, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise FrontEndError(done.stderr)
    return done.stdout
