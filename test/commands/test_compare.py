"""`compare-py` builds a program both ways, and says whether they agree."""

import json
import shutil
import sys

import pytest

from support import command
from tools import comparison


def compare(project, line, **how):
    words = (*project.FLAGS, "-polly-acc-mincompute=0", *line.split())
    return command("compare-py", *words, cwd=project.folder, **how).stdout


def test_one_step(project):
    printed = compare(project, "--emulate main.c scale.c --json report.json")
    assert printed.startswith("result:    same\nlaunches:  1 (emulator)\n")
    assert "scale.c:3: scale: 1 launches" in printed
    assert json.loads(project.read("report.json"))["stats"]["launches"] == 1


def test_two_steps_need_nothing_of_ours_for_the_second(project):
    compare(project, "--emulate --build built main.c scale.c")
    printed = project.tool(sys.executable, "-I", "-S", "built/run.py", "--emulate", PATH="")
    assert printed.startswith("result:    same\nlaunches:  1 (emulator)\n")


def test_a_run_without_a_launch_is_no_success(project):
    assert "launches:  0" in compare(project, "empty.c", status=3)


def test_a_failed_build(project):
    assert compare(project, "missing.c", status=2) == ""


def test_an_internal_error_is_not_taken_for_a_difference():
    script = (
        "import sys; from tools import compare;"
        "compare._build = lambda *_, **__: 1 / 0; sys.exit(compare.main())"
    )
    assert "ZeroDivisionError" in command("python", "-c", script, "a.c", status=2).stderr


def scripts_as_builds(folder, plain, offloaded):
    for name, script in (("plain", plain), ("offloaded", offloaded)):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    shutil.copy(comparison.__file__, folder / "run.py")


def test_both_builds_read_a_pipe(tmp_path):
    scripts_as_builds(tmp_path, "cat", "grep word")
    done = command("python", "run.py", "--stdin=/dev/stdin", cwd=tmp_path, stdin="word\n", status=3)
    assert done.stdout.startswith("result:    same")


@pytest.mark.parametrize(
    ("plain", "offloaded", "flags", "status", "words"),
    [
        ("echo 1.0", "echo 1.0001", "", 1, r"standard output, line 1: '1.0\n' became '1.0001\n'"),
        ("echo 1.0 0x1p0", "echo 1.0001 0x1.0001p0", "--tolerance 1e-3", 3, "same within 0.001"),
        ("echo 1.0", "echo 1.1", "--tolerance 1e-3", 1, "DIFFERENT"),
        ("echo a; echo b", "echo a", "", 1, "line 2"),
        ("echo took 1 >&2", "echo took 2 >&2", "--ignore took", 3, "same"),
        ("exit 0", "exit 4", "", 1, "exit status 0 became 4"),
        ("echo a >out", "true", "--file out", 1, "the offloaded build did not write out"),
        ("cat", "echo $1", "--stdin given -- word", 3, "same"),
    ],
)
def test_differences(tmp_path, plain, offloaded, flags, status, words):
    (tmp_path / "given").write_text("word\n")
    scripts_as_builds(tmp_path, plain, offloaded)
    assert words in command("python", "run.py", *flags.split(), cwd=tmp_path, status=status).stdout
