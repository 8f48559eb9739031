"""report-py, from a real compilation and run, and from awkward input."""

import json
import re

import pytest

from support import command, compile_c
from support.pages import Page

SOURCE = """\
#include <stdio.h>
double x[500], y[500];
__attribute__((noinline)) void add(int n, double *to, double *from) {
  for (int i = 0; i < n; i++) /* </span><script>alert(1)</script> &amp; \x1b[2J \u202e */
    to[i] += from[i];
}
void unused(int n, double *a) {
  for (int i = 0; i < n; i++) a[i] = 1;
  for (int i = 0; i < n; i++) a[n + i] = 2;
}
int main(void) {
  for (int step = 0; step < 3; step++) {
    add(400, x + 1, step ? y : x);
    printf("%d\\n", step);
  }
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds `p.c`, and the remarks and statistics of one run."""
    folder = tmp_path_factory.mktemp("report")
    (folder / "p.c").write_text(SOURCE)
    (folder / "p.ll").write_text(compile_c(folder / "p.c", "-g"))
    flags = ["-polly-acc-mincompute=0", "-pass-remarks-output=remarks.yaml"]
    command("lli-py", *flags, "p.ll", cwd=folder, POLLY_DEVICE="emulator", POLLY_STATS="stats.json")
    return folder


def report(folder, *arguments, **how):
    return command("report-py", *arguments, cwd=folder, COLUMNS=200, **how)


def entries(table):
    """Each loop's row and the lines under it, in single spaces, by its line number."""
    found = re.findall(r"(?m)^p\.c:(\d+) (.*(?:\n .*)*)", table)
    return {int(line): " ".join(text.split()) for line, text in found}


def test_the_table(folder):
    table = report(folder, "remarks.yaml", "stats.json").stdout
    loops = entries(table)
    (region,) = json.loads((folder / "stats.json").read_text())["regions"]
    times = f"{region['device_ms']:,.2f} {region['transfer_ms']:,.2f}"
    assert list(loops) == [4, 8, 9, 12]
    assert loops[4].startswith(f"add GPU and CPU 2 1 2 {times} 6.4 kB 3.2 kB | for (int i = 0;")
    assert "1 call: arrays overlap" in loops[4]
    assert loops[4].endswith("1 call: line 5: 'to' overlaps 'from'")
    assert loops[8].startswith("unused not run |")
    assert loops[9].endswith("part of the region at p.c:8")
    assert re.match(r"main CPU \| for \(int step .* p\.c:13: it calls 'add'", loops[12])
    assert "emulator's times say nothing" in table
    assert all(map(str.isprintable, table.split("\n")))


def test_either_kind_of_file_alone(folder):
    assert entries(report(folder, "remarks.yaml").stdout)[4].startswith("add has kernels")
    twice = entries(report(folder, "stats.json", "stats.json").stdout)
    assert list(twice) == [4]
    assert twice[4].startswith("add GPU and CPU 4 2 4 ")


def test_the_page_is_self_contained_and_source_stays_text(folder):
    page = Page(report(folder, "remarks.yaml", "stats.json", "--html", "-").stdout)
    assert page.tags.isdisjoint({"script", "link", "img", "iframe"})
    targets = {f"#{value}" for name, value in page.attributes if name == "id"}
    links = {value for name, value in page.attributes if name in ("href", "src")}
    assert links == targets
    assert len(links) == 4
    for line in SOURCE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e").splitlines():
        assert line in page.text
    assert "arrays overlap" in page.text


def test_sources_in_another_folder(folder, tmp_path):
    inputs = [folder / "remarks.yaml", folder / "stats.json", "--html", "page.html"]
    lost = report(tmp_path, *inputs)
    assert "p.c: warning: cannot read this source file" in lost.stderr
    assert list(entries(lost.stdout)) == [4, 8, 9, 12]
    assert not report(tmp_path, *inputs, "--source", folder).stderr
    assert "to[i] += from[i];" in (tmp_path / "page.html").read_text()


def test_other_passes_records_are_left_out(folder):
    theirs = "--- !Passed\nPass: inline\nName: Inlined\nFunction: f\nArgs:\n  - Callee: g\n...\n"
    mixed = report(folder, "-", stdin=theirs + (folder / "remarks.yaml").read_text())
    assert mixed.stdout == report(folder, "remarks.yaml").stdout


@pytest.mark.parametrize("text", ['{"version": 1', '{"version": 2}', SOURCE, "a: [", "- 1"])
def test_other_files_are_refused(folder, text):
    assert "<stdin>: error: this is not a" in report(folder, "-", stdin=text, status=1).stderr
