"""Makes flang's output the same from one run to the next, so that it can be a key of the cache.

flang lists the modules that a procedure uses in an order that depends on its own addresses.
"""

from __future__ import annotations

import re

_NODE = re.compile(rb"^(!\d+) = (.*)\n", re.MULTILINE)
_MENTION = re.compile(rb'"[^"\n]*"|(!\d+)')
_LIST = re.compile(rb"!\{!\d+(, !\d+)+\}")
_IMPORT = b"!DIImportedEntity("


def with_sorted_imports(ir: bytes) -> bytes:
    """Returns the same module, with its metadata numbered anew."""
    if _IMPORT not in ir:
        return ir
    nodes = dict(_NODE.findall(ir))

    def outline(node: bytes) -> list[bytes]:
        texts = (nodes[each] for each in (node, *_mentions(nodes[node])))
        return [_MENTION.sub(lambda found: b"" if found[1] else found[0], each) for each in texts]

    for name, text in nodes.items():
        members = _mentions(text) if _LIST.fullmatch(text) else []
        if imports := [each for each in members if nodes[each].startswith(_IMPORT)]:
            ordered = [each for each in members if each not in imports] + sorted(
                imports, key=outline
            )
            nodes[name] = b"!{" + b", ".join(ordered) + b"}"
    rest = _NODE.sub(b"", ir)
    numbers: dict[bytes, bytes] = {}
    pending = _mentions(rest)[::-1]
    while pending:
        if (name := pending.pop()) not in numbers:
            numbers[name] = b"!%d" % len(numbers)
            pending += _mentions(nodes[name])[::-1]
    listed = b"".join(b"%s = %s\n" % (name, nodes[name]) for name in numbers)
    return _MENTION.sub(lambda found: numbers[found[1]] if found[1] else found[0], rest + listed)


def _mentions(text: bytes) -> list[bytes]:
    return [each for each in _MENTION.findall(text) if each]
