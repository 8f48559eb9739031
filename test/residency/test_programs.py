"""Whole programs move each array only at the start, at the end and for frames."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, command, compile_c
from support.commands import environment
from tools.benchmark.whole import with_cupy
from tools.dev import frontend

PROGRAMS = ROOT / "tools" / "benchmark" / "whole"
N = 20
ARRAY, INTERIOR = 8 * N * N, 8 * (N * N - 2 * N - 2)
"""In bytes. The second is from the first inner point to the last."""


@pytest.fixture
def both(device, tmp_path):
    """Runs a program plain and offloaded, and gives the two outputs and the statistics."""

    def run_both(name, *arguments, flags=(), clang=(), **variables):
        (program := tmp_path / "program.ll").write_text(compile_c(PROGRAMS / f"{name}.c", *clang))
        stats, outputs = tmp_path / "stats.json", []
        for chosen in (["-polly=false"], ["-polly-acc-mincompute=0", *flags]):
            words = [*chosen, program, *map(str, arguments)]
            done = command("lli-py", *words, cwd=tmp_path, POLLY_STATS=stats, **variables)
            frames = tmp_path / "frames"
            outputs.append((done.stdout, frames.read_bytes() if frames.exists() else None))
        return *outputs, json.loads(stats.read_text())

    return run_both


def traffic(stats):
    return stats["bytes_to_device"], stats["bytes_to_host"]


def assert_like_the_array_version(output, result):
    steps, *_, value = output.splitlines()[-1].split()
    assert (int(steps), float(value)) == pytest.approx(result[1:], rel=1e-5)


def test_jacobi(both):
    plain, offloaded, stats = both("jacobi", N, 0.01)
    assert offloaded == plain
    assert "sweep 200" in plain[0]
    assert_like_the_array_version(plain[0], with_cupy.jacobi(np, N, 0.01))
    assert stats["regions_offloaded"] > 200
    # The plate is set up and summed on the device, too.
    assert traffic(stats) == (0, 0)


@pytest.mark.parametrize("clang", [(), ("-fno-inline",)], ids=["inlined", "calls"])
def test_conjugate_gradients(both, clang):
    flags = ["-polly-acc-fastmath"]
    plain, offloaded, stats = both("conjugate_gradients", N, 1e-6, flags=flags, clang=clang)
    assert offloaded == plain
    assert stats["regions_offloaded"] >= int(plain[0].split()[0]) > 40
    assert_like_the_array_version(plain[0], with_cupy.conjugate_gradients(np, N, 1e-6))
    # In go b, x, and q for its boundary. Out comes the cell of x that is printed.
    assert traffic(stats) == (3 * ARRAY, 8)


def test_wave(both):
    moved = []
    for steps in (100, 400):
        plain, offloaded, stats = both("wave", N, steps, "frames")
        assert offloaded == plain
        assert (len(plain[1]), stats["regions_offloaded"]) == (steps // 100 * ARRAY, steps + 1)
        assert_like_the_array_version(plain[0], with_cupy.wave(np, N, steps, os.devnull))
        moved.append(traffic(stats))
    # Only the frames come back, and each array's boundary only once.
    assert moved[0] == (0, ARRAY)
    assert moved[1] == (0, 3 * ARRAY + INTERIOR)


@pytest.mark.parametrize("device", ["emulator"])
def test_arrays_that_do_not_fit_stay_on_the_cpu(both):
    variables = {"POLLY_DEVICE": "emulator", "POLLY_EMULATOR_MEMORY": 1}
    plain, offloaded, stats = both("wave", 250, 3, "frames", **variables)
    assert offloaded == plain
    assert stats["launches"] == 0
    reasons = {reason for region in stats["regions"] for reason in region["reasons"]}
    assert reasons == {"the arrays do not fit in the device's free memory"}


@pytest.mark.skipif(not frontend.clang(), reason="needs clang")
def test_exceptions_jumps_and_threads(tmp_path):
    source, stats = Path(__file__).with_name("callers.cpp"), tmp_path / "stats.json"
    ours = ["-polly-acc-mincompute=0", "-polly-acc-emulate", "-polly-codegen-verify"]
    outputs = []
    for flags in (["-polly=false"], ours):
        command("clang++-py", "-O3", "-g", *flags, source, "-pthread", cwd=tmp_path)
        variables = environment(POLLY_DEVICE="emulator", POLLY_STATS=stats)
        outputs.append(subprocess.check_output(tmp_path / "a.out", env=variables))
    assert outputs[1] == outputs[0]
    figures = json.loads(stats.read_text())
    assert figures["regions_offloaded"] > 90
    assert figures["regions_on_cpu"] == 0
    assert figures["bytes_to_device"] < 50 * 512
