"""Sizes and offsets of types under a module's data layout."""

from __future__ import annotations

from passes.ir import syntax

_FLOAT_BITS = {
    "half": 16,
    "bfloat": 16,
    "float": 32,
    "double": 64,
    "x86_fp80": 80,
    "fp128": 128,
    "ppc_fp128": 128,
}


def scalar_bytes(type_: str) -> int:
    """The bytes that a load of an integer, floating-point or pointer type reads."""
    return ((syntax.bits(type_) or _FLOAT_BITS.get(type_, 64)) + 7) // 8


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


class Layout:
    def __init__(self, description: str, named_types: dict[str, str], triple: str = "") -> None:
        self._named = named_types
        self._measures: dict[str, tuple[int, int]] = {}
        # Without a description the module is compiled for this machine, where i64 aligns to 8.
        self._alignments = {"i64": 4 if description else 8}
        self.suits_gpu = not triple.startswith(("nvptx", "amdgcn", "spir"))
        """Whether it is a host with memory like the GPU's: little-endian, with 64-bit pointers."""
        for item in description.split("-"):
            key, *numbers = item.split(":")
            if key[:1] in ("i", "f", "v") and numbers:
                self._alignments[key] = int(numbers[0]) // 8
            if key == "E" or (key in ("p", "p0") and numbers[0] != "64"):
                self.suits_gpu = False

    def size(self, type_: str) -> int:
        """The distance between neighbouring values in an array. 0 if the type has no fixed size."""
        return self._measure(type_)[0]

    def element(self, type_: str) -> str | None:
        """The element type of an array or a vector, and None for any other type."""
        if type_[0] == "[" or (type_[0] == "<" and type_[1] != "{"):
            return type_[1:-1].split(" x ", 1)[1]
        return None

    def members(self, type_: str) -> list[tuple[int, str]]:
        """The offset and type of each member of a structure."""
        body = self._named.get(type_, type_)
        offset, result = 0, []
        for words in syntax.fields(body.removeprefix("<").removesuffix(">")[1:-1]):
            member = syntax.leading_type(words)
            size, alignment = self._measure(member)
            offset = offset if body[0] == "<" else _round_up(offset, alignment)
            result.append((offset, member))
            offset += size
        return result

    def _measure(self, type_: str) -> tuple[int, int]:
        if type_ not in self._measures:
            self._measures[type_] = self._compute(self._named.get(type_, type_))
        return self._measures[type_]

    def _compute(self, type_: str) -> tuple[int, int]:
        if type_.startswith(("{", "<{")):
            members = self.members(type_)
            alignments = [self._measure(member)[1] for _, member in members if type_[0] == "{"]
            alignment = max(alignments, default=1)
            end = members[-1][0] + self.size(members[-1][1]) if members else 0
            return _round_up(end, alignment), alignment
        if type_.startswith(("<vscale", "opaque", "target")):
            return 0, 1
        if element := self.element(type_):
            size, alignment = self._measure(element)
            size *= int(type_[1:].split(" ", 1)[0])
            if type_[0] == "[":
                return size, alignment
            key = f"v{size * 8}"
        else:
            size = scalar_bytes(type_)
            key = f"f{size * 8}" if type_ in _FLOAT_BITS else type_
        alignment = self._alignments.get(key, 1 << (size - 1).bit_length())
        if syntax.bits(type_) > 64 and key not in self._alignments:
            alignment = self._alignments.get("i128", self._alignments["i64"])
        return _round_up(size, alignment), alignment
