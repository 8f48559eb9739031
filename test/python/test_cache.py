"""The on-disk cache."""

import os

import numpy as np
import pytest

import gpujit
import passes
from gpujit import _cache
from gpujit._jit import image
from support import ROOT, command

BLUR = (ROOT / "examples/blur.ll").read_text()
OPTIONS = passes.Options(min_compute=0, emulate=True)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("POLLY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    """The stages that had to run."""
    done = []
    for module, name in ((passes, "offload"), (image, "_compile")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, f=real, n=name: done.append(n) or f(*a))
    return done


def blur(ir=BLUR, options=OPTIONS):
    result, out = gpujit.offload(ir, options), np.zeros(100)
    gpujit.load(result).blur(100, out, np.ones(100))
    assert out.sum() == 98
    return result


def test_the_key_is_the_ir_the_options_and_the_version(folder, compilations, monkeypatch):
    assert blur() == blur()
    assert compilations == ["offload", "_compile"]
    blur(BLUR + "\n")
    blur(options=passes.Options(cuda_version="sm_80"))
    monkeypatch.setattr(_cache, "version", lambda: "another")
    blur()
    assert compilations.count("offload") == 4


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_entry_is_replaced(folder, compilations, damage):
    blur()
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    blur()
    blur()
    assert compilations == ["offload", "_compile"] * 2
    assert len(list(folder.iterdir())) == 2


def test_a_folder_that_cannot_be_made_only_costs_time(folder, compilations):
    folder.touch()
    blur()
    blur()
    assert len(compilations) == 4


def test_the_least_recently_used_entries_go(folder, monkeypatch):
    monkeypatch.setattr(_cache, "_MOST_BYTES", 2500)
    for name in "ab":
        _cache.Entry(name).write(bytes(1000))
    for path in folder.iterdir():
        os.utime(path, (1, 1))
    assert _cache.Entry("a").read()
    _cache.Entry("c").write(bytes(1000))
    assert [name for name in "abc" if _cache.Entry(name).read()] == ["a", "c"]


def test_a_second_process_does_not_load_the_compiler(folder):
    script = f"""
import sys, numpy, gpujit, passes
result = gpujit.offload({BLUR!r}, passes.{OPTIONS!r})
gpujit.load(result).blur(100, numpy.zeros(100), numpy.ones(100))
print(gpujit.stats()["launches"], "islpy" in sys.modules)
"""
    runs = [command("python", "-c", script, POLLY_DEVICE="emulator") for _ in range(2)]
    assert [each.stdout for each in runs] == ["1 True\n", "1 False\n"]


def test_lli_keeps_its_work_and_still_prints_remarks(folder):
    program = BLUR + "define i32 @main() { ret i32 7 }"
    runs, entries = [], []
    for _ in range(2):
        runs.append(command("lli-py", "-pass-remarks=polly", "-", stdin=program, status=7).stderr)
        entries.append({path: path.stat().st_ino for path in folder.iterdir()})
    assert "loop offloaded" in runs[0]
    assert (runs[0], len(entries[0]), entries[0]) == (runs[1], 2, entries[1])
