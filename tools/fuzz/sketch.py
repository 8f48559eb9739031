"""Turns a sketch of some loops into C, with random twists on the way.

A sketch is indented like Python. `for i = 1 .. n` runs upwards and leaves out `n`; `for i = n .. 1
down` visits the same values downwards. `if c`, with no bracket, and `else` are C's, and any other
line is a C statement. `A(i, j)` is a cell of an array, and `«a¦b»` is one of its alternatives.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from random import Random

INDEX_TYPES = {
    "int": 60, "long": 20, "unsigned": 6, "unsigned long": 6,
    "short": 3, "unsigned short": 2, "unsigned char": 2, "signed char": 1,
}  # fmt: skip
_LOOP = re.compile(r"for (\w+) = (.+) \.\. (.+?)( down)?$")
_BALANCED = reduce(lambda inner, _: rf"(?:[^()]|\({inner}\))*", range(5), "[^()]*")
_CELL = re.compile(rf"\b([A-Z])\(({_BALANCED})\)")


def weighted(random: Random, weights: dict[str, int]) -> str:
    return random.choices(list(weights), list(weights.values()))[0]


def choose(random: Random, text: str) -> str:
    """Resolves the alternatives, from the innermost out."""
    while "«" in text:
        text = re.sub("«([^«»]*)»", lambda found: random.choice(found[1].split("¦")), text)
    return text


def groups(line: str) -> list[tuple[int, int]]:
    """The spans of the brackets in a line, each with the name before it."""
    found: list[tuple[int, int]] = []
    opened: list[int] = []
    for token in re.finditer(r"\w*\(|\)", line):
        if token[0] == ")":
            found.append((opened.pop(), token.end()))
        else:
            opened.append(token.start())
    return sorted(found)


def affine_condition(random: Random, iterators: Sequence[str]) -> str:
    one, other = (random.choice(iterators or ["n"]) for _ in range(2))
    other = other if other != one else "«m¦shift¦3»"
    test = (
        f"«{one} «<¦<=¦>¦>=¦==¦!=» {other}¦{one} «==¦!=¦>» «0¦1¦5¦32¦shift¦n - 1»"
        f"¦{one} % «2¦3¦4» «==¦!=» «0¦1»¦{one} + {other} «<¦>=» n¦({one} & «1¦3¦4»)"
        f"¦(unsigned)({one} - «2¦shift») < «m¦20u»¦{one} / «2¦3» < {other}¦«p¦shift» > «0¦3»»"
    )
    if random.random() < 0.2:
        test = f"({test}) «&&¦||» ({affine_condition(random, iterators)})"
    return choose(random, test)


@dataclass
class Lowering:
    random: Random
    twist: float
    """The chance of a twist at each loop, cell and statement."""
    index_type: str
    lines: list[str] = field(default_factory=list)
    rows: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each array, the row lengths that suit its first use."""
    irregular: set[str] = field(default_factory=set)
    """The arrays with a subscript that may leave such a row."""
    depth: int = 0
    _extents: dict[str, str] = field(default_factory=dict)
    """Each iterator in scope has its extent here."""

    def lower(self, sketch: str) -> None:
        opened: list[tuple[int, str]] = []
        lines = [line for line in choose(self.random, sketch).splitlines() if line.strip()]
        for line in [*lines, ""]:
            indent, text = len(line) - len(line.lstrip()), line.strip()
            while opened and opened[-1][0] >= indent:
                self._extents.pop(opened.pop()[1], None)
                self.lines.append("}")
            if loop := _LOOP.match(text):
                self._loop(loop[1], loop[2], loop[3], bool(loop[4]))
                opened.append((indent, loop[1]))
            elif text == "else":
                self.lines[-1] = "} else {"
                opened.append((indent, ""))
            elif re.match(r"if [^(]", text):
                self.lines.append(f"if ({self._cells(text[3:])}) {{")
                opened.append((indent, ""))
            elif text:
                self._statement(text)

    def _twists(self, share: float = 1) -> bool:
        return self.random.random() < self.twist * share

    def _loop(self, name: str, low: str, high: str, is_down: bool) -> None:
        random, step, type_ = self.random, "1", self.index_type
        if is_down:
            low, high = high, low
        sizes = re.findall(r"\b[nmp]\b", high) or re.findall(r"^\d+$", high)
        inherited = [self._extents[x] for x in re.findall(r"\w+", high) if x in self._extents]
        extent = [*sizes, *inherited, "n"][0]
        if self._twists():
            outer = random.choice([*self._extents] or ["shift"])
            match random.randrange(8):
                case 0 | 1:
                    low = choose(random, f"«1¦2¦shift¦{outer}¦{outer} + 1¦{outer} / 2»")
                case 2 | 3:
                    bound = choose(random, f"«{outer}¦{outer} + «1¦5»¦«m¦p»¦«3¦8¦32¦40»»")
                    least = f"({high} < {bound} ? {high} : {bound})"
                    high = choose(random, f"«{bound}¦{least}¦{high} - «1¦{outer}»¦({high}) / 2»")
                case 4:
                    step = random.choice("2234")
                case 5 | 6:
                    is_down = not is_down
                case _:
                    type_ = weighted(random, dict.fromkeys(INDEX_TYPES, 1))
        low, high = self._cells(low), self._cells(high)
        if is_down:
            type_ = "long" if type_.startswith("unsigned") else type_
            head = f"{name} = {high} - 1; {name} >= (long)({low}); {name} -= {step}"
        else:
            test = random.choices([f"< {high}", f"<= {high} - 1", f"!= {high}"], [16, 3, 1])[0]
            head = f"{name} = {low}; {name} {test}; {name} += {step}"
        self.lines.append(f"for ({type_} {head}) {{")
        self._extents[name] = extent
        self.depth = max(self.depth, len(self._extents.keys() - {"t"}))

    def _statement(self, text: str) -> None:
        random, iterators = self.random, list(self._extents)
        if re.match(r"(T|int|long|unsigned|for) ", text):
            self.lines.append(f"{self._cells(text)};")
            return
        cells = [found[0] for found in _CELL.finditer(text)] or ["alpha"]
        if iterators and self._twists(0.4):
            edge = f"if ({iterators[-1]} == «0¦0¦1¦{self._extents[iterators[-1]]} - 1») "
            edge += (
                f"{random.choice(cells) if cells != ['alpha'] else 'v'} = «alpha¦{cells[-1]} + 1»;"
            )
            self.lines.append(self._cells(choose(random, edge)))
        if self._twists(0.7):
            on_data = f"{random.choice(cells)} «> 0¦!= 0¦< alpha»"
            test = on_data if random.random() < 0.4 else affine_condition(random, iterators)
            self.lines += [f"if ({self._cells(choose(random, test))}) {{"]
            self.lines += [f"{self._cells(text)};", "}"]
        else:
            self.lines.append(f"{self._cells(text)};")
        if iterators and self._twists(0.7):
            some = random.sample(iterators, random.randint(1, min(3, len(iterators))))
            own = f"{'PQR'[len(some) - 1]}({', '.join(sorted(some))})"
            target = random.choice([own, own, own, random.choice(cells), "v"])
            extra = f"{target} «=¦=¦+=» {random.choice(cells)}« + 1¦ * alpha¦¦ + {some[0]}»;"
            self.lines.append(self._cells(choose(random, extra)))

    def _cells(self, text: str) -> str:
        return _CELL.sub(self._cell, text)

    def _cell(self, found: re.Match[str]) -> str:
        random, name = self.random, found[1]
        if _CELL.search(found[2]):
            if commas := re.sub(rf"\({_BALANCED}\)", "", found[2]).count(","):
                self.irregular.add(name)
            self.rows.setdefault(name, ("ld",) * commas)
            return f"{name}({self._cells(found[2])})"
        subscripts = found[2].split(", ")
        words = [re.findall(r"\w+", each) for each in subscripts[1:]]
        rows = tuple(next((self._extents[x] for x in w if x in self._extents), "ld") for w in words)
        if self._twists(0.5):
            place, other = random.randrange(len(subscripts)), random.choice([*self._extents] or "0")
            peers = [k for k, v in self.rows.items() if len(v) == len(rows) and k not in "IJ"]
            match random.randrange(4):
                case 0:
                    subscripts.reverse()
                case 1 if peers and name not in "IJ":  # sketches rely on these being integers
                    name = random.choice(peers)
                case _:
                    x = subscripts[place]
                    subscripts[place] = choose(
                        random,
                        f"«{x} «+¦-» «1¦1¦2¦shift»¦{x} + 1¦2 * ({x})¦n - 1 - ({x})¦{x} + {other}"
                        f"¦«0¦{other}»¦«({x}) / 2¦({x}) % «4¦m»¦(«unsigned¦signed» char)({x})»»",
                    )
            self.irregular.add(name)
        if self.rows.setdefault(name, rows) != rows:
            self.irregular.add(name)
        return f"{name}({', '.join(subscripts)})"
