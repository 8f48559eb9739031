"""Remarks as lines and as YAML."""

import pytest
import yaml

from passes import Location, Remark
from tools import remarks

AWKWARD = [
    "f",
    "null",
    "1e3",
    "it's",
    'a"b\\',
    "x\n--- !Passed",
    "}: #",
    "\x1b[2J\0",
    "é\u2028",
    "",
]


def remark(text, location=None):
    return Remark(offloaded=False, name="Why", message=text, function=text, location=location)


@pytest.mark.parametrize("text", AWKWARD, ids=ascii)
def test_any_name_survives_yaml(text):
    document = remarks.as_yaml([remark(text, Location(text, 3, 5))])
    assert yaml.safe_load(document.replace("--- !Missed", "---", 1)) == {
        "Pass": "polly",
        "Name": "Why",
        "DebugLoc": {"File": text, "Line": 3, "Column": 5},
        "Function": text,
        "Args": [{"String": text}],
    }


@pytest.mark.parametrize("text", [*AWKWARD, "\udcff"], ids=ascii)
def test_any_name_stays_on_one_harmless_line(text):
    assert remarks.as_line(remark(text)).isprintable()


def test_lines():
    assert remarks.as_line(remark("f", Location("a.c", 3, 5))) == "remark: a.c:3:5: f"
    assert remarks.as_line(remark("f")) == "remark: <unknown>:0:0: f (in function 'f')"
