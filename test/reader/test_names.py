"""Names from the input change nothing, and stay harmless wherever they are written."""

import json
import re

import pytest
import yaml

from support import check, command, compile_c, offload, random_array
from tools import remarks

SOURCE = """
struct grid { int n; double *cells; };
double weights[4] = {1, 2, 3, 4};
static double mixed(double a, int k) { return a * weights[k & 3]; }
void report(int);
double loops(int n, double *x, double *y) {
  struct grid g = {n, y};
  double last = 0;
  for (int i = 0; i < g.n; i++) {
    last = mixed(x[i], i);
    if (i > 2) g.cells[i] = last;
  }
  for (int i = 1; i < n; i++) x[i] += x[i - 1];
  return last;
}
double f(int n, double *x, double *y) { return loops(n, x, y); }
"""
HOSTILE = [
    'q"\\\n}\n.entry x() {\t\x1b[2J',
    "größe 变量 \U0001f600\u2028",
    "label %a, @b(i8 1) [ to ; !dbg !1 #0 = phi",
    "<script>&amp;'{0}%s$1\\1: - *x ",
    "\udcff\udc80",
]


def escaped(name):
    return "".join(f"\\{byte:02X}" for byte in name.encode(errors="surrogateescape"))


def renamed(name):
    """Every value, block, type, global, file and source variable has the name before its own."""
    ir, prefix = compile_c(SOURCE, "-g", "-fno-discard-value-names"), escaped(name)
    ir = re.sub(r"(%|@(?!llvm\.|f\b))([a-z][\w.]*)", lambda m: f'{m[1]}"{prefix}{m[2]}"', ir)
    ir = re.sub(r"(?m)^([a-z][\w.]*):", lambda m: f'"{prefix}{m[1]}":', ir)
    return re.sub(r'name: "', lambda m: m[0] + prefix, ir)


@pytest.mark.parametrize("name", HOSTILE, ids=["quotes", "unicode", "llvm", "markup", "bytes"])
def test_hostile_names(name, tmp_path):
    ir = renamed(name)
    stats = check("emulator", ir, "f", 50, random_array(50, seed=1), random_array(50, seed=2))
    result, plain = offload(ir, managed_memory=False), offload(compile_c(SOURCE, "-g"))
    shown = name.encode(errors="surrogateescape").decode(errors="replace")

    assert [each.name for each in result.remarks] == [each.name for each in plain.remarks]
    for kernel, other in zip(result.kernels, plain.kernels, strict=True):
        for ptx in kernel.variants.values():
            assert ptx.isascii()
            assert ptx.count(".entry") == 1
        assert kernel.name == other.name

    (region,) = json.loads(json.dumps(stats))["regions"]
    assert region["function"] == f"{shown}loops"

    text = re.sub("(?m)^--- !.*", "---", remarks.as_yaml(result.remarks))
    records = list(yaml.safe_load_all(text))
    assert [each["Function"] for each in records] == [f"{shown}loops"] * len(result.remarks)
    assert all(remarks.as_line(each).isprintable() for each in result.remarks)

    (tmp_path / "remarks.yaml").write_text(remarks.as_yaml(result.remarks))
    (tmp_path / "stats.json").write_text(json.dumps(stats))
    page = command("report-py", "remarks.yaml", "stats.json", "--html", "-", cwd=tmp_path).stdout
    assert "loops" in page
    assert not re.search("<script|\x1b", page)
