"""Generates a C program whose functions are spread over objects, archives and a shared library."""

from __future__ import annotations

from dataclasses import dataclass, field
from random import Random

from .sketch import weighted

_MAKERS = {"ours": 16, "plain": 1, "damaged": 1, "stripped": 1, "apart": 1}
"""How an object is built. All but the first count as code that the link cannot see."""
_PLACES = {"object": 5, "liba.a": 2, "libb.a": 2}
_BINDINGS = {"strong": 10, "static": 3, "weak": 1, "replaced": 1, "shadowed": 1}

_HEADER = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define N %d
typedef %s T;
typedef void Step(T *, T *);
extern T first[N], second[N], *kept, total;
extern Step *hook;
"""
_STATEMENTS = {
    "for (int i = 0; i < N; i++) {x}[i] = {y}[i] / 2 + {c};": 8,
    "for (int i = 1; i < N - {c}; i++) {x}[i] = {x}[i] / 4 + {y}[i] / 2 + i;": 5,
    "for (int i = 0; i < N; i++) {x}[i] = {pure}({y}[i], i);": 2,
    "for (int i = 1; i < N; i++) {x}[i] = {x}[i - 1] / 2 + {y}[i] / 4;": 1,
    "for (int i = 0; i < 3; i++) total = total / 2 + {x}[i * {c}];": 2,
    "for (int i = 0; i < 3; i++) if (i != {c}) {x}[i] = total + i;": 1,
    "total = total / 2 + {x}[{c}];": 3,
    "{x}[{c}] = total;": 2,
    'printf("%a\\n", (double){x}[N - {c}]);': 2,
    "memmove({x}, {y}, N * sizeof(T));": 1,
    "memset({x} + {c}, 0, 24);": 1,
    "kept = {lasting};": 2,
    'total += getenv("UNSET") != 0;': 1,
    "{call}({x}, {y});": 14,
    "for (int turn = 0; turn < 2; turn++) {call}({x}, {y});": 2,
    "{{ T own[N]; memcpy(own, {y}, sizeof own); {call}(own, {x}); {call}({x}, own); }}": 2,
    "{{ T own[N] = {{{c}}}; {call}(own, {x}); }}": 1,
    "{{ T *own = {make}({y}); {call}(own, {x}); total += own[{c}]; free(own); }}": 2,
    "{{ T *own = {make}({y}); "
    "for (int i = 1; i < N; i++) total = total / 2 + own[i]; free(own); }}": 1,
    "hook = {call}; hook({x}, {y});": 2,
}


@dataclass
class File:
    maker: str
    place: str
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Program:
    header: str
    files: list[File]
    """The first has `main`."""
    flags: tuple[str, ...]
    link_flags: tuple[str, ...]


def generate(seed: int) -> Program:
    return _Generator(Random(seed)).run()


class _Generator:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._header = _HEADER % (
            random.choice([130, 257, 300]),
            random.choice(["double", "unsigned"]),
        )
        self._files = [File("ours", "object")]
        for _ in range(random.randint(2, 4)):
            self._files.append(File(weighted(random, _MAKERS), weighted(random, _PLACES)))
        if random.random() < 0.2:
            self._files[-1].place = "libc_.so"
        self._extras: list[File] = []
        self._names: dict[str, list[str]] = {"call": [], "pure": [], "make": []}

    def run(self) -> Program:
        random = self._random
        for number, each in enumerate(self._files):
            each.lines.append("static T hidden[N];")
            each.lines.append(
                f'__attribute__((constructor)) static void hello(void) {{ puts("{number}"); }}'
            )
        self._files[0].lines.append("T first[N], second[N], *kept = first, total; Step *hook;")
        for number in range(2):
            self._add_pure(number)
            self._add_maker(number)
        for number in range(random.randint(4, 8)):
            self._add_step(f"step{number}")
        self._add_main()
        flags = [random.choice(["-O0", "-O1", "-O2", "-O2"]), *["-g"] * (random.random() < 0.2)]
        flags += ["-fPIC"] * (random.random() < 0.2 or self._files[-1].place.endswith(".so"))
        linker = random.choice(["bfd", "gold", "lld"])
        flags += ["-flto=thin"] * (linker == "lld" and flags[0] != "-O0" and random.random() < 0.4)
        return Program(
            self._header, self._files + self._extras, tuple(flags), (f"-fuse-ld={linker}",)
        )

    def _define(self, kind: str, name: str, head: str, bodies: list[str]) -> None:
        """The second body is for a rival definition, which the linker may or may not take."""
        random = self._random
        home = random.choice(self._files)
        binding = weighted(random, _BINDINGS)
        self._names[kind].append(name)
        if binding == "static" and kind == "call":
            self._header += f"extern Step *{name};\n"
            home.lines += [
                f"static void local_{name}(T *a, T *b) {bodies[0]}",
                f"Step *{name} = local_{name};",
            ]
            return
        self._header += f"{head};\n"
        home.lines.append(
            f"{'__attribute__((weak)) ' * (binding in ('weak', 'replaced'))}{head} {bodies[0]}"
        )
        rival = ["static T hidden[N];", f"{head} {bodies[1]}"]
        if binding == "replaced":
            self._extras.append(File(weighted(random, _MAKERS), "object", rival))
        elif binding == "shadowed" and home.place == "object":
            self._extras.append(File("ours", "liba.a", rival))

    def _add_pure(self, number: int) -> None:
        bodies = [
            "{ return x / 2 + i % 7; }",
            "{ static const T table[4] = {3, 1, 4, 1}; return x / 4 + table[i & 3]; }",
            "{ static unsigned count; return x / 2 + count++ % 5; }",
            "{ return x / 2 + total / 8; }",
            "{ return x / 4 + second[i] / 2; }",
            *(f"{{ return {each}(x, i) / 2 + 1; }}" for each in self._names["pure"]),
        ]
        self._define(
            "pure", f"pure{number}", f"T pure{number}(T x, int i)", self._random.sample(bodies, 2)
        )

    def _add_maker(self, number: int) -> None:
        body = "{ T *made = malloc(N * sizeof(T));"
        body += " for (int i = 0; i < N; i++) made[i] = a[i] / %d; return made; }"
        self._define("make", f"make{number}", f"T *make{number}(T *a)", [body % 2, body % 4])

    def _add_step(self, name: str) -> None:
        bodies = [f"{{\n{self._statements(['a', 'b'] * 3, 1, 3)}}}" for _ in range(2)]
        self._define("call", name, f"void {name}(T *a, T *b)", bodies)

    def _statements(self, own: list[str], least: int, most: int) -> str:
        random, lines = self._random, []
        lasting = ["first", "second", "hidden"]
        usable = {
            text: n
            for text, n in _STATEMENTS.items()
            if self._names["call"] or "{call}" not in text
        }
        for _ in range(random.randint(least, most)):
            x, y = (random.choice([*own, *lasting, "kept"]) for _ in range(2))
            names = {kind: random.choice(each or [""]) for kind, each in self._names.items()}
            text = weighted(random, usable)
            lines.append(
                text.format(
                    x=x, y=y, c=random.randint(1, 9), lasting=random.choice(lasting), **names
                )
            )
        return "".join(f"  {line}\n" for line in lines)

    def _add_main(self) -> None:
        arrays = ["stacked", "heaped", "private"]
        calls = "".join(f"  {each}(stacked, heaped);\n" for each in self._names["call"][-2:])
        self._files[0].lines += [
            "int main(void) {",
            "  T stacked[N], *heaped = malloc(sizeof stacked), *private = calloc(N, sizeof(T));",
            "  for (int i = 0; i < N; i++) stacked[i] = i, heaped[i] = 3 * i, first[i] = N - i;",
            "  for (int step = 0; step < 3; step++) {",
            "  for (int i = 0; i < N; i++) private[i] = private[i] / 2 + stacked[i];",
            self._statements(arrays[:2], 1, 3) + calls + self._statements(arrays[:2], 1, 3) + "  }",
            "  for (int i = 0; i < N; i++)",
            *(
                f'    printf("%a ", (double){each}[i]),'
                for each in (*arrays, "first", "second", "hidden")
            ),
            '    printf("%a\\n", (double)total);',
            "}",
        ]
