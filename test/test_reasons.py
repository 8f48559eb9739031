"""No reason for leaving a loop on the CPU goes untested or undocumented."""

import pytest

from passes.rejection import Reason
from support import ROOT


@pytest.mark.parametrize("name", [each.name for each in Reason])
def test_a_reason_has_a_lit_test_and_a_row_in_the_manual(name):
    tests = (path.read_text() for path in (ROOT / "test/lit/reasons").iterdir() if path.is_file())
    assert any(f"Name: *{name}$" in each for each in tests)
    assert f"| `{name}` |" in (ROOT / "docs/loops.md").read_text()
