"""The case that a seed stands for."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from .case import DTYPES, GLOBAL_EXTENTS, Array, Call, Case
from .linking import random_linking
from .nests import nests
from .series import PREFIX, SERIES
from .sketch import INDEX_TYPES, Lowering, choose, groups, weighted

_SKETCHES = {
    path.stem: re.sub(r"(?m)^#.*\n", "", path.read_text(encoding="utf-8")).strip().split("\n\n")
    for path in sorted(Path(__file__).with_name("sketches").glob("*.txt"))
}
FAMILIES = ("nests", *_SKETCHES)
_EXACT_SUMS = "sums"
"""The family that may reorder its arithmetic: on small whole numbers, that changes no bit."""
_ORDERED_SUMS = "series"
"""The family whose data is chosen to make each rounding of a sum matter."""

_LINKING = "linking"
_OWN_ELEMENTS = {
    "extremes": ("long", "unsigned long"),
    **dict.fromkeys(["conversions", "functions", _LINKING], ("double", "float")),
}
"""The families that need certain types. Their sketches are not mixed with others."""
_MIXED = [family for family in _SKETCHES if family not in _OWN_ELEMENTS]
_AS_THE_PROCESSOR = "-fno-sanitize=float-cast-overflow,shift"
"""C leaves these undefined, but kernels promise the result of the host's instruction."""

_ELEMENTS = dict.fromkeys(DTYPES, 2) | {"double": 40, "float": 14, "int": 6, "unsigned": 6}
_LEVELS = {
    "-O0": 2,
    "-O1 -Xclang -disable-llvm-passes": 4,
    "-O2 -fno-vectorize -fno-slp-vectorize -fno-unroll-loops": 4,
}
_FLAGS = {"-march=x86-64-v3": 0.5, "-fno-math-errno": 0.7, "-g": 0.1, "-ffp-contract=fast": 0.08}
_EDGES = (4, 8, 16, 32, 32, 64, 64, 96, 128, 128, 256, 512, 1024, 2048, 4096, 32768, 65536)
_LARGEST = {0: 64, 1: 65536, 2: 512, 3: 128, 4: 32}
"""The key is the depth of the nest."""
_DATA = {"plain": 10, "specials": 2, "sparse specials": 2, "ties": 3, "zeros": 2}
_LONG = (256, 1024, 4096, 65536, 70000)
"""A call with one long extent takes it from these."""
_CALLS = (3, 0, 1, 2, 4, 5, 0, 1, 2, 3, 5, 0)
_ARCHITECTURES: tuple[int, ...] = (75, 80, 90)
_MARGIN = 4


def generate(seed: int, families: Sequence[str] = ()) -> Case:
    random = Random(seed)
    family = random.choice(families or ("nests", "nests", *FAMILIES))
    element = weighted(random, _ELEMENTS)
    is_float = DTYPES[element][0] == "f"
    sketch = nests(random, is_float) if family == "nests" else random.choice(_SKETCHES[family])
    if family == _EXACT_SUMS:
        element = "double"
    elif family == _ORDERED_SUMS:
        element = random.choice(["double", "float"])
    elif family in _OWN_ELEMENTS:
        element = random.choice(_OWN_ELEMENTS[family])
    elif random.random() < 0.12:
        other = random.choice(_SKETCHES[random.choice(_MIXED)])
        sketch += "\n" + _renamed_apart(other)
    if not is_float and re.search(r" /=? [A-Z(a-z]|sqrt", sketch) and family in _MIXED:
        element = "double"
    index_type = weighted(random, INDEX_TYPES)
    is_rigid = family in (_EXACT_SUMS, _LINKING)
    twist = 0 if is_rigid else random.choice([0, 0.02, 0.04, 0.06, 0.1, 0.18])
    lowering = Lowering(random, twist, index_type)
    lowering.lower(sketch)
    body = _with_scalars(random, lowering)
    arrays = _arrays(random, lowering, element, body)
    if family == "extremes":  # Its operators take only integers.
        arrays = tuple(replace(each, type=element) for each in arrays)
    options = _options(random)
    targets = _ARCHITECTURES
    if random.random() < 0.8:  # one variant of each kernel compiles much faster than all
        targets = (random.choice(targets),)
        options["cuda_version"] = f"sm_{targets[0]}"
    calls = [_call(random, kind, lowering.depth, arrays, targets) for kind in _CALLS]
    if family == _EXACT_SUMS:
        options["fastmath"] = True
        calls = [replace(call, data="ties", overlap=None) for call in calls]
    elif family == _ORDERED_SUMS:
        calls = [replace(call, data=PREFIX + random.choice([*SERIES])) for call in calls]
    elif family in _OWN_ELEMENTS:
        calls = [replace(call, data=random.choice([call.data, "edges"])) for call in calls]
    case = Case(
        family=family,
        element=element,
        size_type=index_type if random.random() < 0.7 and "char" not in index_type else "int",
        arrays=arrays,
        body=body,
        flags=_flags(random),
        options=options,
        calls=tuple(calls),
    )
    if family == _LINKING:
        linking, flags = random_linking(random)
        others = (each for each in case.flags if each != "-ffp-contract=fast")
        return replace(case, linking=linking, flags=(*others, *flags))
    return (
        replace(case, flags=(*case.flags, _AS_THE_PROCESSOR)) if family == "conversions" else case
    )


def _renamed_apart(sketch: str) -> str:
    """Only these are declared in a sketch. Other names mean the same in all."""
    return re.sub(r"\b(local|z)\b", r"\g<1>2", sketch)


def _with_scalars(random: Random, lowering: Lowering) -> tuple[str, ...]:
    """Declares the scalars in use, and stores some of them after the loops."""
    before, after, text = [], [], " ".join(lowering.lines)
    for number, (type_, name) in enumerate((("T", "s"), ("T", "u"), ("T", "v"), ("long", "at"))):
        if re.search(rf"\b{name}\b", text):
            before.append(choose(random, f"{type_} {name} = «0¦1¦alpha¦-2»;"))
            if random.random() < 0.6 or not re.search(rf"= .*\b{name}\b", text):
                after.append(choose(random, f"«*(volatile T *)&¦»Z({number}) = {name};"))
    return (*before, *lowering.lines, *after)


def _arrays(
    random: Random, lowering: Lowering, element: str, body: Sequence[str]
) -> tuple[Array, ...]:
    written = {
        line[start]
        for line in body
        for start, end in groups(line)
        if re.match(r" [-+*/^|&]?= |\+\+|--", line[end:]) or line[:start].endswith("&")
    }
    rows = lowering.rows | ({"Z": ()} if "Z(" in " ".join(body) else {})
    usual = weighted(random, {"flat": 10, "nested": 10, "held": 2, "global": 1})
    is_restrict, result = random.random() < 0.1, []
    for name, own in sorted(rows.items()):
        layout = usual if random.random() < 0.9 else random.choice(["flat", "nested"])
        type_ = "int" if name in "IJ" else element
        if name not in "IJZ" and random.random() < lowering.twist:
            type_ = weighted(
                random, _ELEMENTS if name not in written else {"double": 1, "float": 1}
            )
        if re.search(rf"[?:] &{name}\(", " ".join(body)):  # C chooses between like pointers only
            type_ = element
        is_loose = name in lowering.irregular or lowering.twist >= 0.1 or "G" in rows
        margin = _MARGIN if is_loose and layout in ("nested", "global") else 0
        if layout == "global":
            own = tuple(map(str, GLOBAL_EXTENTS[len(own) + 1][1:]))
        elif margin or random.random() < (0.7 if is_loose else 0.2):
            own = ("ld",) * len(own)
        elif len(own) == 1 and random.random() < 0.1:
            own = (random.choice(["136", "139"]),)
        is_const = name not in written and layout != "global"
        result.append(Array(name, type_, own, layout, margin, is_const, is_restrict))
    return tuple(result)


def _flags(random: Random) -> tuple[str, ...]:
    flags = weighted(random, _LEVELS).split()
    return (*flags, *(flag for flag, chance in _FLAGS.items() if random.random() < chance))


def _options(random: Random) -> dict[str, Any]:
    options: dict[str, Any] = {"min_compute": 0, "process_unprofitable": True}
    if random.random() < 0.25:
        options["verify"] = True
    if random.random() < 0.3:
        options["managed_memory"] = True
    for name in ("use_shared", "use_private", "invariant_load_hoisting"):
        if random.random() < 0.04:
            options[name] = False
    if random.random() < 0.04:
        options["min_compute"] = random.choice([None, 1000])
    return options


def _call(
    random: Random, kind: int, depth: int, arrays: Sequence[Array], targets: Sequence[int]
) -> Call:
    """By `kind`: 0 is large, 1 long, 2 far shifted, 3 small, 4 about empty, and 5 overlaps."""
    edges = [edge for edge in _EDGES if edge <= _LARGEST.get(depth, 8)]

    def size() -> int:
        if kind >= 3:
            return random.randint(1, 20) if kind != 4 else random.randint(-2, 4)
        edge = random.choice(edges[-5:] if kind == 0 else edges)
        return edge + random.choice([-1, 0, 1, 1, 2, 3, random.randrange(edge // 2)])

    sizes = {name: size() for name in "nmp"}
    if random.random() < 0.3:
        sizes = dict.fromkeys(sizes, sizes["n"])
    elif kind == 1 and random.random() < 0.3:
        sizes = {name: random.randint(1, 4) for name in sizes}
        sizes[random.choice("nmp")] = random.choice(_LONG) + random.randint(-1, 2)
    sizes["steps"] = random.choice(
        [1, 2, 3, 4, 5, 7, 8, 9, 13, 17, 35] if kind != 4 else [-1, 0, 1]
    )
    largest = max(sizes.values())
    sizes["ld"] = largest + random.choice([2 * _MARGIN, 2 * _MARGIN + 1, largest + 12])
    sizes["shift"] = random.choice([0, 1, 1, 2, 3, -1, -2, sizes["n"], sizes["n"] // 2])
    if kind == 2 and random.random() < 0.3:
        sizes["shift"] = random.choice([-1, 1]) * 2 ** random.choice([7, 8, 15, 16, 31, 32, 62])
        sizes["shift"] -= random.choice([0, 1, 5, sizes["n"]])
    pairs = [
        (one.name, other.name)
        for one, other in itertools.permutations(arrays, 2)
        if one.type == other.type and not one.is_restrict and not one.is_const
        if "global" not in (one.layout, other.layout)
    ]
    overlap = None
    if pairs and kind == 5:
        n, m = sizes["n"], sizes["m"]
        distance = random.choice([0, 1, n - 1, n, n * m - 1, n * m]) * random.choice([-1, 1])
        overlap = (*random.choice(pairs), distance)
    emulator = {
        "ARCH": random.choice(targets),
        "SEED": random.randrange(1, 1000),
        "ALIGN": random.choice([1, 1, 256, 4096]),
    }
    return Call(sizes, random.randrange(1000), weighted(random, _DATA), overlap, emulator)
