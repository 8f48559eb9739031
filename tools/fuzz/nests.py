"""Sketches with no plan behind them: random nests of random statements."""

from __future__ import annotations

from dataclasses import dataclass
from random import Random

from .sketch import affine_condition, choose

_RANKS = {"A": 2, "B": 2, "C": 2, "D": 3, "X": 1, "Y": 1, "W": 1}
_FLOAT_OPERATIONS = (
    "({a} / {b})", "sqrt(fabs({a}))", "(fm«in¦ax»({a}, {b}) + 0.0)", "(«float¦_Float16»){a}",
    "__builtin_«floor¦ceil¦trunc¦rint¦round»((double){a})", "fma({a}, {b}, alpha)",
    "(T)((long double){a} * {b})", "(fabs({a}) < 1e6 ? («int¦long»)({a} * 9) : 0)",
    "__builtin_is«nan¦inf»((double){a})",
)  # fmt: skip
_INTEGER_OPERATIONS = (
    "((int){b} > 0 ? («int¦long¦unsigned»){a} «/¦%» (int){b} : 7)",
    "((long){a} «^¦&¦|» (long){b})", "((long){a} >> «1¦5»)",
    "((unsigned long){a} << ((long){b} & 31))", "(«short¦unsigned char¦_Bool»){a}",
    "(long)((__int128){a} * (long){b} >> «3¦64»)", "(long)(_BitInt(«5¦37¦80»)){a}",
    "__builtin_«popcount¦bswap32¦abs¦clz»((int){a} | 1)", "__builtin_rotateleft32({a}, {b})",
)  # fmt: skip


@dataclass
class _Nests:
    random: Random
    is_float: bool
    statements: int
    """How many more may come."""

    def block(self, iterators: str, deepest: int) -> list[str]:
        random = self.random
        lines: list[str] = []
        for _ in range(random.choice([1, 1, 1, 2, 2, 3])):
            if lines and self.statements <= 0:
                break
            if len(iterators) < deepest and (not iterators or random.random() < 0.75):
                name = "ijklgh"[len(iterators)]
                high = random.choice("nnm") if len(iterators) < 3 else random.choice("p23")
                lines.append(f"for {name} = «0¦0¦0¦1» .. {high}")
                lines += [f"  {line}" for line in self.block(iterators + name, deepest)]
            elif random.random() < 0.2:
                lines += [f"if !!({self._condition(iterators)})", f"  {self._statement(iterators)}"]
                if random.random() < 0.5:
                    lines += ["else", f"  {self._statement(iterators)}"]
            elif random.random() < 0.2:
                scalar = random.choice("su")
                lines.append(f"{scalar} = {self._value(iterators, 1)}")
                lines.append(f"{self._target(iterators)} = {scalar} + {self._value(iterators, 1)}")
            else:
                lines.append(self._statement(iterators))
        return lines

    def _condition(self, iterators: str) -> str:
        if self.random.random() < 0.6:
            return affine_condition(self.random, iterators)
        return f"{self._cell(iterators)} «<¦>¦>=¦!=» «0¦alpha¦{self._cell(iterators)}»"

    def _statement(self, iterators: str) -> str:
        self.statements -= 1
        target = self._target(iterators) if self.random.random() < 0.95 else "«s¦u»"
        return f"{target} «=¦=¦=¦+=¦+=¦-=» {self._value(iterators, 2)}"

    def _target(self, iterators: str) -> str:
        rank = min(3, max(1, len(iterators) - (self.random.random() < 0.25)))
        name = self.random.choice([k for k, v in _RANKS.items() if v == rank])
        return f"{name}({', '.join(iterators[:rank] or '0')})"

    def _cell(self, iterators: str) -> str:
        random = self.random
        name = random.choice([k for k, v in _RANKS.items() if v <= max(1, len(iterators))])
        name = name if random.random() < 0.4 else "EFG"[_RANKS[name] - 1]
        rank = _RANKS.get(name) or "EFG".index(name) + 1
        chosen = sorted(random.sample(iterators or "0", rank))
        return f"{name}({', '.join(f'{x}«¦¦¦¦¦¦ + 1¦ - 1»' for x in chosen)})"

    def _value(self, iterators: str, depth: int) -> str:
        random = self.random
        if depth == 0 or random.random() < 0.25:
            if random.random() < 0.75:
                return choose(random, self._cell(iterators))
            return choose(random, f"«alpha¦u¦3¦(T)1.5¦(T)({random.choice(iterators or 'n')})¦n»")
        a, b = (self._value(iterators, depth - 1) for _ in range(2))
        if random.random() < 0.7:
            return choose(random, f"({a} «+¦+¦-¦*» {b})")
        odd = random.choice(_FLOAT_OPERATIONS if self.is_float else _INTEGER_OPERATIONS)
        odd = odd.format(a=a, b=b)
        return choose(random, f"«{odd}¦{odd}¦({a} «<¦>=» {b} ? {a} : {b})¦(-{a})¦({a} < {b})»")


def nests(random: Random, is_float: bool) -> str:
    deepest = random.choice([1, 2, 2, 2, 2, 3, 3, 3, 4, 5])
    maker = _Nests(random, is_float, random.choice([2, 3, 4, 6]))
    lines = maker.block("", deepest)
    if random.random() < 0.03:  # a crowded region, for the compiler's budgets
        maker.statements = 30
        while maker.statements > 0:
            lines += maker.block("", min(deepest, 3))
    if random.random() < 0.15:
        lines = ["for t = 0 .. steps", *(f"  {line}" for line in lines)]
    return "\n".join(lines)
