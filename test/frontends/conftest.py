"""Builds the programs of each language, plain and offloaded, and runs both."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from gpujit import _machine, _runtime
from support import command
from support.commands import environment

PROGRAMS = Path(__file__).parent / "programs"
OURS = ("-polly-acc-mincompute=0", "-polly-acc-emulate", "-polly-codegen-verify")
REMARKS = "-pass-remarks-output=remarks.yaml"
RUST = (
    *("--edition=2021", "-Copt-level=2", "-Cno-prepopulate-passes", "-Ccodegen-units=1"),
    *("-Cdebuginfo=line-tables-only", "--emit=llvm-ir"),
)


@dataclass(frozen=True)
class Run:
    status: int
    errors: str
    digests: dict
    launches: dict


@dataclass(frozen=True)
class Comparison:
    plain: Run
    offloaded: Run
    remarks: list


class Builder:
    def __init__(self, folder):
        self.folder = shutil.copytree(PROGRAMS, folder / "programs")
        self.tool("cc", "-O1", "-fPIC", "-c", "harness.c")

    def tool(self, name, *words, stdin=""):
        path = _machine.find_compiler(name) if name in ("clang", "flang") else shutil.which(name)
        if path is None and not os.environ.get("CI"):
            pytest.skip(f"needs {name}")
        subprocess.run([path or name, *words], input=stdin, text=True, cwd=self.folder, check=True)

    def ours(self, name, *words):
        command(name, *OURS, *words, cwd=self.folder)

    def cpp(self):
        flags = ("-std=c++20", "-O2")
        self.tool("clang", *flags, "-O0", "-c", "main.cpp")
        rest = ("loops.cpp", "main.o", "harness.o", "-o")
        self.tool("clang", "--driver-mode=g++", *flags, *rest, "plain")
        self.ours("clang++-py", REMARKS, *flags, *rest, "offloaded")

    def fortran(self):
        words = ("-O3", "-ffp-contract=off", "loops.f90", "main.f90", "harness.o", "-o")
        self.tool("flang", *words, "plain")
        self.ours("flang-py", REMARKS, *words, "offloaded")

    def rust(self):
        self.tool("rustc", "--edition=2021", "-O", "main.rs", "-Clink-arg=harness.o", "-o", "plain")
        self.tool("rustc", *RUST, "main.rs")
        self.tool("rustc", "--crate-type=staticlib", "-", "-o", "libstd.a")
        self.ours("opt-py", REMARKS, "-filetype=obj", "main.ll", "-o", "main.o")
        runtime = (
            f"-L{_runtime.LIBRARY_DIR}",
            f"-Wl,-rpath,{_runtime.LIBRARY_DIR}",
            "-lGPURuntime",
        )
        self.tool("cc", "main.o", "harness.o", "libstd.a", *runtime, "-lm", "-o", "offloaded")

    def run(self, name):
        done = subprocess.run(
            self.folder / name,
            env=environment(POLLY_DEVICE="emulator"),
            capture_output=True,
            text=True,
            check=False,
        )
        rows = [line.split() for line in done.stdout.splitlines()]
        digests, launches = ({row[0]: row[column] for row in rows} for column in (1, 2))
        return Run(done.returncode, done.stderr, digests, {k: int(v) for k, v in launches.items()})


@pytest.fixture
def builder(tmp_path):
    return Builder(tmp_path)


@pytest.fixture
def compare(tmp_path):
    def built(language):
        builder = Builder(tmp_path)
        getattr(builder, language)()
        records = yaml.compose_all((builder.folder / "remarks.yaml").read_text())
        remarks = [each for each in records if each.tag == "!Missed"]
        return Comparison(builder.run("plain"), builder.run("offloaded"), list(map(_text, remarks)))

    return built


def _text(node):
    """All the values in a YAML record."""
    if isinstance(node.value, str):
        return node.value
    return " ".join(_text(each[1] if isinstance(each, tuple) else each) for each in node.value)
