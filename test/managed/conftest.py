"""Builds whole programs, plain and with the managed-memory rewrite."""

import json
import os
import subprocess

import pytest

from support import compile_c, offload
from tools import compilation
from tools.dev import native

REWRITE = {"managed_memory": True, "rewrite_managed_memory": True, "rewrite_allocas": True}
RUNTIME = [f"-L{native.IN_PLACE}", f"-Wl,-rpath,{native.IN_PLACE}", "-lGPURuntime"]


class Builder:
    def __init__(self, folder):
        self.folder = folder

    def link(self, name, *words):
        command = [os.environ.get("CC", "cc"), *words, "-lm", "-ldl", "-pthread", "-o", name]
        subprocess.run(command, cwd=self.folder, check=True)
        return self.folder / name

    def object(self, name, ir):
        (self.folder / name).write_bytes(compilation.to_object(ir, 2))
        return name

    def rewritten(self, name, source, *words, flags=(), runtime=RUNTIME, **options):
        ir = offload(compile_c(source, "-fPIC", *flags), **REWRITE | options).ir
        return self.link(name, self.object(f"{name}.o", ir), *words, *runtime)

    def foreign(self, name, source, *words):
        """Something that the C compiler builds alone."""
        (self.folder / f"{name}.c").write_text(source)
        return self.link(name, "-O1", "-fPIC", f"{name}.c", *words)

    def run(self, program, **variables):
        stats = self.folder / "stats.json"
        settings = {"POLLY_STATS": stats, "POLLY_MANAGED_BACKING": "pinned"} | variables
        environment = os.environ | {key: str(value) for key, value in settings.items()}
        done = subprocess.run(
            program, cwd=self.folder, env=environment, capture_output=True, timeout=60, check=False
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout, json.loads(stats.read_text()) if stats.exists() else None

    def compare(self, source, *words, flags=(), variables=None, **options):
        """Asserts the plain build's output, and returns the statistics."""
        ir = compile_c(source, "-fPIC", *flags)
        expected, _ = self.run(self.link("plain", self.object("plain.o", ir), *words))
        program = self.rewritten("rewritten", source, *words, flags=flags, **options)
        actual, stats = self.run(program, **variables or {})
        assert actual == expected != b""
        return stats


@pytest.fixture
def build(tmp_path):
    return Builder(tmp_path)
