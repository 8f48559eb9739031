"""`python -m gpujit`."""

import subprocess
from pathlib import Path

import pytest

from gpujit import _machine
from support import command


@pytest.mark.parametrize(
    ("flag", "file"), [("--libdir", "libGPURuntime.so"), ("--includedir", "GPUJIT.h")]
)
def test_folders(flag, file):
    assert Path(command("python", "-m", "gpujit", flag).stdout.strip(), file).is_file()


def test_it_reports_a_machine_without_a_gpu():
    report = command("python", "-m", "gpujit", CUDA_VISIBLE_DEVICES="").stdout
    assert "devices:   none" in report
    assert all(f"\n{label}:" in report for label in ("driver", "libdevice", "clang", "flang"))


@pytest.mark.gpu
def test_it_reports_the_gpu():
    report = command("python", "-m", "gpujit").stdout
    assert "cuda:0:" in report
    assert ", sm_" in report


def test_the_newest_readable_compiler_is_chosen(tmp_path, monkeypatch):
    for name, version in (("clang", 18), ("clang-15", 15), ("clang-99", 99)):
        (tmp_path / name).write_text(f"#!/bin/sh\necho clang version {version}.0.0\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("POLLY_CLANG", raising=False)
    assert _machine.find_compiler("clang") == str(tmp_path / "clang")
    monkeypatch.setenv("POLLY_CLANG", "clang-15")
    assert _machine.find_compiler("clang") == str(tmp_path / "clang-15")


def test_it_names_a_driver_that_is_too_old_for_cuda_python(tmp_path):
    source = "int cuDriverGetVersion(int *version) { *version = 11080; return 0; }"
    build = ["cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, input=source, text=True, check=True)
    assert "for CUDA 11.8" in command("python", "-m", "gpujit", LD_LIBRARY_PATH=tmp_path).stdout
