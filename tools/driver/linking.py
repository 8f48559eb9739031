"""Adds the runtime to the links that need it. Any other link stays as it is."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from pathlib import Path

from .jobs import Job, Plan

_RUNTIME = "-lGPURuntime"
_SHORT_FLAGS = {"-L": "-L", "--library-path": "-L", "-l": "-l", "--library": "-l"}
_STATIC = ("-static", "-Bstatic", "-dn", "-non_shared")
_DYNAMIC = ("-Bdynamic", "-dy", "-call_shared", "--pop-state")


def is_static(arguments: list[str]) -> bool:
    return "-static" in arguments or "-static-pie" in arguments


def needs_runtime(plan: Plan) -> bool:
    """Objects that do not exist yet are judged by their sources."""
    if not (link := plan.link):
        return False
    sources = [Path(job.source) for job in plan.jobs if not job.links]
    return "-r" not in link.words and (
        _RUNTIME in joined(link)
        or any(word.startswith("@") for word in link.words)
        or any(map(_may_call_runtime, [*sources, *inputs(link)]))
    )


def with_runtime(arguments: list[str], *, static: bool) -> list[str]:
    """The compiler's arguments with the runtime, and the libraries that generated code calls."""
    from gpujit._runtime import LIBRARY_DIR

    if static or is_static(arguments):
        arguments = [word for word in arguments if word not in (_RUNTIME, f"-Wl,{_RUNTIME}")]
        words = [str(LIBRARY_DIR / "libGPURuntime.a"), "-ldl", "-lpthread"]
    else:
        words = [f"-L{LIBRARY_DIR}", "-rpath", str(LIBRARY_DIR), _RUNTIME]
    words = ["--push-state", "--as-needed", *words, "-lm", "--pop-state"]
    return [*arguments, *(each for word in words for each in ("-Xlinker", word))]


def joined(link: Job) -> Iterator[str]:
    """Yields the linker's arguments, with folders as `-Lfolder` and libraries as `-lname`."""
    words = iter(link.words[1:])
    for word in words:
        flag, has_value, value = word.partition("=")
        short = _SHORT_FLAGS.get(flag)
        yield word if short is None else short + (value if has_value else next(words, ""))


def inputs(link: Job) -> Iterator[Path]:
    folders = [Path(word[2:]) for word in joined(link) if word.startswith("-L")]
    for word in dict.fromkeys(joined(link)):
        if word.startswith("-l") and word not in ("-lc", "-lgcc"):
            name = word[3:] if word.startswith("-l:") else f"lib{word[2:]}.a"
            yield from (folder / name for folder in folders)
        elif not word.startswith("-") and word != link.output:
            yield Path(word)


def library_for(link: Job, flag: str) -> Path | None:
    """Returns the archive that `-lname` stands for, if it surely stands for no shared library."""
    name = flag[3:] if flag.startswith("-l:") else f"lib{flag[2:]}.a"
    words = list(joined(link))
    modes = [each for each in words[: words.index(flag)] if each in _STATIC + _DYNAMIC]
    is_static_only = flag.startswith("-l:") or (modes and modes[-1] in _STATIC)
    for folder in (Path(word[2:]) for word in words if word.startswith("-L")):
        if not is_static_only and (folder / f"lib{flag[2:]}.so").exists():
            return None
        if (folder / name).is_file():
            return folder / name
    return None


def _may_call_runtime(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            # A thin archive only names its members.
            return data[:7] == b"!<thin>" or data.find(b"polly_") >= 0
    except (OSError, ValueError):
        return False
