"""Makes a failing case smaller, for as long as it stays defined and fails in the same way."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from .case import Case
from .sketch import groups
from .trial import Bench, Verdict
from .workers import trial


def shrink(
    case: Case, verdict: Verdict, bench: Bench, most_trials: int = 200
) -> tuple[Case, Verdict]:
    if verdict.call:
        case = replace(case, calls=(verdict.call,))
    tried = {case.to_json()}
    for step in (_blocks, _settings, _expressions, _sizes, _blocks):
        position = 0
        while len(tried) < most_trials and (rest := list(step(case))[position:]):
            candidate = _without_unused_arrays(rest[0])
            if candidate.to_json() not in tried:
                tried.add(candidate.to_json())
                found = trial(candidate, bench)
                if found.fault == verdict.fault:
                    case, verdict = candidate, found
                    continue
            position += 1
    return case, verdict


def _without_unused_arrays(case: Case) -> Case:
    used = set(re.findall(r"\b([A-Z])\(", " ".join(case.body)))
    calls = [
        call if call.overlap and used.issuperset(call.overlap[:2]) else replace(call, overlap=None)
        for call in case.calls
    ]
    arrays = [each for each in case.arrays if each.name in used]
    return replace(case, arrays=tuple(arrays), calls=tuple(calls))


def _blocks(case: Case) -> Iterator[Case]:
    """Without a statement or a block, or with a block's body in its place."""
    body = case.body
    for start, line in enumerate(body):
        if line.startswith("}"):
            continue
        end, depth = start, line.count("{") - line.count("}")
        while depth:
            end += 1
            depth += body[end].count("{") - body[end].count("}")
        yield replace(case, body=body[:start] + body[end + 1 :])
        if loop := re.match(r"for \((.*?;).*\{$", line):
            yield replace(case, body=(*body[:start], "{", loop[1], *body[start + 1 :]))
        elif end > start:
            yield replace(case, body=body[:start] + body[start + 1 : end] + body[end + 1 :])


def _expressions(case: Case) -> Iterator[Case]:
    """With an operand or a constant in the place of a bracket or a cell."""
    for number, line in enumerate(case.body):
        if re.match(r"(T|int) \w+\[", line):
            continue  # the sanitizer would not see a read of a local cell that was never set
        found = groups(line)
        for start, end in found:
            inner = [line[a:b] for a, b in found if start < a and b < end]
            for smaller in ("1", *inner[:1], *inner[-1:]):
                changed = line[:start] + smaller + line[end:]
                if start and not line[:start].endswith(("for ", "if ")):
                    body = (*case.body[:number], changed, *case.body[number + 1 :])
                    yield replace(case, body=body)


def _settings(case: Case) -> Iterator[Case]:
    yield replace(case, flags=("-O0",))
    yield replace(case, size_type="int")
    yield replace(case, options={k: v for k, v in case.options.items() if k != "managed_memory"})
    yield replace(case, calls=tuple(replace(call, overlap=None) for call in case.calls))
    yield replace(case, calls=tuple(replace(call, data="plain") for call in case.calls))
    plain = [replace(each, layout="flat", margin=0, is_restrict=False) for each in case.arrays]
    yield replace(case, arrays=tuple(plain))


def _sizes(case: Case) -> Iterator[Case]:
    if len(case.calls) == 1:
        (call,) = case.calls
        for name in ("n", "m", "p", "steps"):
            if call.sizes[name] > 1:
                smaller = call.sizes | {name: call.sizes[name] // 2}
                yield replace(case, calls=(replace(call, sizes=smaller),))
