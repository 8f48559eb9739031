"""A small C project, for the tests of the commands that compile C."""

import json
import os
import subprocess

import pytest

from support import command
from tools.dev import frontend

SOURCES = {
    "include/scale.h": "void scale(int n, double *x, double by);\n",
    "scale.c": """#include "scale.h"
void scale(int n, double *x, double by) {
  for (int i = 0; i < n; i++)
    x[i] = x[i] * by + 0.1;
}
""",
    "main.c": """#include <stdio.h>
#include "scale.h"
int main(void) {
  static double x[SIZE] = {0.3, 1.7, -2.9};
  scale(SIZE, x, 1.1);
  for (int i = 0; i < 3; i++)
    printf("%a\\n", x[i]);
}
""",
    "empty.c": "int main(void) { return 0; }\n",
}


class Project:
    FLAGS = ("-O3", "-Iinclude", "-DSIZE=100")
    OURS = ("-polly-acc-mincompute=0", "-polly-acc-emulate")

    def __init__(self, folder):
        self.folder = folder
        for name, text in SOURCES.items():
            self.write(name, text)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)

    def read(self, name):
        return (self.folder / name).read_bytes()

    def ours(self, line, **how):
        return command("clang-py", *self.FLAGS, *self.OURS, *line.split(), cwd=self.folder, **how)

    def plain(self, line, compiler=None):
        return self.tool(compiler or frontend.clang(), *self.FLAGS, *line.split())

    def tool(self, *words, **variables):
        done = subprocess.run(
            words, cwd=self.folder, env=os.environ | variables, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def assert_offloaded(self, sources="main.c scale.c", compiler=None):
        """`a.out` launches a kernel, and prints what the plain build of `sources` does."""
        self.plain(f"{sources} -o plain", compiler)
        printed = self.tool("./a.out", POLLY_DEVICE="emulator", POLLY_STATS="stats.json")
        assert printed == self.tool("./plain")
        assert json.loads(self.read("stats.json"))["launches"] > 0


@pytest.fixture
def project(tmp_path):
    if not frontend.clang():
        pytest.skip("needs clang")
    return Project(tmp_path)
