"""Lit tests as pytest items."""

import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

_SUFFIXES = (".ll", ".c")


def is_test(path):
    return path.suffix in _SUFFIXES and b"RUN:" in path.read_bytes()


class LitFile(pytest.File):
    def collect(self):
        yield LitItem.from_parent(self, name="lit")


class LitItem(pytest.Item):
    def runtest(self):
        if not importlib.util.find_spec("filecheck") or not importlib.util.find_spec("lit.main"):
            pytest.skip("needs lit and filecheck")
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.json")
            lit = [sys.executable, "-c", "from lit.main import main; main()", "-j1"]
            command = [*lit, f"-Dscratch={folder}", "-o", report, self.path]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if not report.exists():
                pytest.fail(done.stdout + done.stderr, pytrace=False)
            (test,) = json.loads(report.read_text())["tests"]
        if test["code"] == "UNSUPPORTED":
            pytest.skip(test["output"])
        if test["code"] == "XFAIL":
            pytest.xfail("marked XFAIL")
        if test["code"] != "PASS":
            pytest.fail(f"{test['code']}\n{test['output']}", pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.path.name
