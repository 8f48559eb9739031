"""Makes a link load the members of archives in the order of the ordinary link.

New code mentions new symbols, so the linker may come to the members in another order. That order
decides when their constructors run, and which of two weak definitions wins.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from ...diagnostics import CommandError
from .. import linking
from ..jobs import Job
from ..processes import run_quietly
from . import containers, inputs

Loaded = tuple[Path, str | None]
"""A file, and the member if it is an archive."""

_OF_TOOLCHAIN = (
    *("libGPURuntime.", "libgcc", "libc.", "libc_", "libm.", "libm-", "libclang_rt."),
    *("libflang_rt.", "libstdc++.", "libc++"),
)


def as_traced(
    job: Job, trace: bytes, originals: dict[Path, Path], scratch: Path
) -> tuple[Job, dict[Path, Path]]:
    """Returns a link that takes the members of the traced one, in the same order.

    The `originals` say which file each of the link's copies stands for, and so does the result.
    """
    expected = _members(trace, {})
    sources: dict[Path, Loaded] = {new: (old, None) for new, old in originals.items()}
    again = run_quietly(inputs.tracing(job, scratch / "trial"))
    if again.returncode or (found := _members(again.stdout, sources)) == expected:
        return job, originals
    if set(found) != set(expected):
        raise CommandError("the linker would take other members from the archives")
    job, extracted = _with_members_as_objects(job, trace, sources, scratch / "members")
    again = run_quietly(inputs.tracing(job, scratch / "trial"))
    if again.returncode or _members(again.stdout, sources | extracted) != expected:
        raise CommandError("the linker would take the archives' members in another order")
    return job, originals | {new: old for new, (old, _) in extracted.items()}


def _members(trace: bytes, originals: Mapping[Path, Loaded]) -> list[Loaded]:
    """Returns those that were loaded from the program's archives, in order.

    The runtime and the compilers' libraries are left out, since new code may need more of them.
    """
    found = []
    for path, member in inputs.traced(trace):
        original, extracted = originals.get(path, (path, None))
        if (member or extracted) and not original.name.startswith(_OF_TOOLCHAIN):
            found.append((original, member or extracted))
    return found


def _with_members_as_objects(
    link: Job, trace: bytes, originals: Mapping[Path, Loaded], folder: Path
) -> tuple[Job, dict[Path, Loaded]]:
    """Returns the link with the traced members as objects, and the original of each new file.

    An archive stays as it is if no word of the command stands for it, or its members are not plain.
    """
    words = list(linking.joined(link))
    if any(each.lstrip("-").startswith("exclude-libs") for each in words):
        return link, {}  # That flag would not hide the symbols of objects.
    files = [inputs.file_of(link, each) for each in words]
    meant = [each and originals.get(each, (each, None))[0] for each in files]
    wanted: dict[Path, list[str | None]] = defaultdict(list)
    for path, member in _members(trace, {}):
        wanted[path].append(member)
    codes = {
        path: found
        for path, names in wanted.items()
        if path in meant and (found := _extracted(files[meant.index(path)] or path, names))
    }
    added: dict[int, list[str]] = defaultdict(list)
    sources: dict[Path, Loaded] = {}
    position = 0
    for path, member in inputs.traced(trace):
        position = max(position, meant.index(path)) if path in meant else position
        if path in codes and member:
            file = folder.resolve() / str(len(sources)) / member
            file.parent.mkdir(parents=True)
            file.write_bytes(codes[path][member])
            sources[file] = path, member
            added[position].append(str(file))
    kept = ([word] * (meant[n] not in codes) + added[n] for n, word in enumerate(words))
    return Job((link.words[0], *(word for each in kept for word in each))), sources


def _extracted(archive: Path, names: list[str | None]) -> dict[str, bytes]:
    """Returns nothing unless each name stands for exactly one member."""
    data = memoryview(archive.read_bytes())
    places = containers.distinct([*containers.members(data)]) if containers.is_archive(data) else {}
    if not all(each in places for each in names):
        return {}
    return {name: bytes(data[place]) for name, place in places.items() if name in names}
