"""Tells cheaply whether a program may gain at the link. Most programs never load more than this."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .record import Record

_INDIRECT_CALL = re.compile(rb" (?:call|invoke) [^@\n]* %[-\w.$]+\(")


def may_gain(records: Sequence[Record]) -> bool:
    descriptions = [each.description for each in records]
    if any(each.regions for each in descriptions):
        return len(records) > 1 or _INDIRECT_CALL.search(records[0].ir) is not None
    defined = {symbol for each in descriptions for symbol in each.defines}
    if not any(defined.issuperset(callees) for each in descriptions for _, callees in each.wishes):
        return False
    from .lending import Lenders

    return any(remarks for _, remarks in Lenders(records).gains(records))
