"""Runs every example, and every code block of the manual, on the emulator."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

from gpujit import _machine
from support import ROOT, command
from support.commands import command_line, environment

_BLOCK = re.compile(r"^ *```(\w+)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {
    f"{page.stem}-{number}": block
    for page in PAGES
    for number, block in enumerate(_BLOCK.findall(page.read_text()), start=1)
}
SHOWN_OUTPUT = ("text", "json", "yaml", "llvm", "ptx")
FOR_THE_EMULATOR = ("-polly-acc-emulate", "-polly-acc-mincompute=0")
COMPILERS = ("opt-py", "lli-py", "clang-py", "clang++-py", "flang-py", "compare-py")
# These install the project, run this suite or a campaign, or need a GPU.
ON_THE_PROJECT = re.compile(r"\bpip install\b|\bpytest\b|-m tools\.")

FILES = {
    "program.c": (ROOT / "examples/smooth.c").read_text(),
    "main.c": "void solve(double *); int main(void) { double x[99] = {0}; solve(x); }",
    "solver.c": "void solve(double *x) { for (int i = 0; i < 99; i++) x[i] += i; }",
    "Makefile": "made: main.c solver.c\n\t$(CC) -O2 $^ -o $@\n",
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.13)\nproject(p C)\nadd_library(p solver.c)",
}


@pytest.fixture
def folder(tmp_path):
    """A reader's working folder, and commands that compile for the emulator."""
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    programs = {name: [*command_line(name), *FOR_THE_EMULATOR] for name in COMPILERS}
    programs["compare-py"].append("--emulate")
    programs |= {name: [sys.executable] for name in ("python", "python3")}
    programs |= {name: [_machine.find_compiler(name) or "false"] for name in ("clang", "flang")}
    programs |= {name: command_line(name) for name in scripts if name not in programs}
    (tmp_path / "bin").mkdir()
    for name, words in programs.items():
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (tmp_path / "bin" / name).chmod(0o755)
    return tmp_path


def run(folder, script):
    """Gives the number of kernels that were launched."""
    variables = environment(POLLY_DEVICE="emulator", POLLY_STATS=folder / "stats-%p.json")
    variables["PATH"] = f"{folder / 'bin'}:{variables['PATH']}"
    variables["PYTHONPATH"] += f":{ROOT / 'test'}"
    done = subprocess.run(
        ["bash", "-exc", script], cwd=folder, env=variables, capture_output=True, check=False
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return sum(json.loads(each.read_text())["launches"] for each in folder.glob("stats-*.json"))


def check_without_running(line):
    """The tool, and the files and flags that it is given, exist."""
    words = shlex.split(line, comments=True)
    for word in words:
        assert not word.startswith(("test/", "examples/")) or (ROOT / word).exists()
    if module := next((word for word in words if word.startswith("tools.")), None):
        after = words[words.index(module) + 1 :]
        step = after[:1] if after and after[0].isalpha() else []
        usage = command("python", "-m", module, *step, "--help").stdout
        assert [each for each in after if each.startswith("--") and each not in usage] == []


def run_shell(folder, text):
    lines = text.replace("\\\n", "").splitlines()
    for line in filter(ON_THE_PROJECT.search, lines):
        check_without_running(line)
    script = "\n".join(line for line in lines if not ON_THE_PROJECT.search(line))
    for tool in re.findall(r"\b(clang|flang|rustc|cmake|mpicc)", script):
        if not (shutil.which(tool) or _machine.find_compiler(tool) or os.environ.get("CI")):
            pytest.skip(f"needs {tool}")
    launches = run(folder, script)
    assert launches or not re.search(r"^\./", script, re.MULTILINE)


def check_excerpt(folder, language, text):
    """A piece of C compiles as it stands, or as the body of a function on the usual names."""
    assert language == "c", f"this test cannot run {language}; quote output as text"
    names = "int n, int sweep, double *u, double *next, double change, double tolerance"
    headers = "#include <math.h>\n#include <stdio.h>\n"
    (folder / "whole.c").write_text(headers + text)
    (folder / "body.c").write_text(f"{headers}void f({names}) {{\n{text}}}")
    run(folder, "cc -c whole.c || cc -c body.c")


@pytest.mark.parametrize("name", [n for n in BLOCKS if BLOCKS[n][0] not in SHOWN_OUTPUT])
def test_code_block(name, folder):
    language, text = BLOCKS[name]
    if language == "sh":
        run_shell(folder, text)
    elif language == "console":
        run_shell(folder, "\n".join(re.findall(r"^\$ (.*)", text, re.MULTILINE)))
    elif language != "python":
        check_excerpt(folder, language, text)
    else:
        (folder / "block.py").write_text(text)
        (folder / "conftest.py").symlink_to(ROOT / "test/conftest.py")
        is_test = "\ndef test_" in text
        run(folder, "python -m pytest -m 'not gpu' block.py" if is_test else "python block.py")


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.*")), ids=lambda path: path.name)
def test_example(path, folder):
    if path.suffix == ".py":
        assert run(folder, f"python {path}") > 0
    else:
        assert any(f"examples/{path.name}" in text for _, text in BLOCKS.values())
