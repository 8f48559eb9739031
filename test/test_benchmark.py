"""The benchmark measures right programs, against formulas that compute the same."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import gpujit
from gpujit._machine import find_compiler
from support import command
from tools.benchmark import catalogue, chart, formulas, libraries, time_library
from tools.benchmark.workers import Worker
from tools.dev import frontend

needs_clang = pytest.mark.skipif(not frontend.clang(), reason="needs clang")
PROGRAMS = catalogue.programs(small=True)


@needs_clang
def test_the_programs_are_right_on_the_emulator(tmp_path):
    names = [name for name, each in PROGRAMS.items() if each.is_emulated_in_tests]
    options = ["--emulate", "--json", tmp_path / "out.json"]
    done = command("python", "-m", "tools.benchmark", *names, *options)
    rows = json.loads((tmp_path / "out.json").read_text())["programs"]
    assert done.stdout.count("same bits") == len(rows) == len(names)
    assert all(row["launches"] and "device_ms" not in row for row in rows)


@needs_clang
@pytest.mark.parametrize("name", [n for n, p in PROGRAMS.items() if hasattr(formulas, p.function)])
def test_a_formula_computes_what_its_program_does(name):
    program = PROGRAMS[name]
    arguments = program.inputs()
    call = time_library.bind(libraries.Library(), getattr(formulas, program.function), arguments)
    gpujit.load(program.ir)[program.function](*arguments)
    expected = next(each for each in arguments if isinstance(each, np.ndarray))
    tolerance = 1e-4 if expected.dtype == np.float32 else 1e-10
    np.testing.assert_allclose(call(), expected, rtol=tolerance, atol=tolerance)


def test_the_floor_is_the_longer_of_arithmetic_and_traffic():
    product = PROGRAMS["product_ijk"]
    n = product.sizes["n"]
    assert product.floor_ms({"float64_per_s": 1000, "bytes_per_s": 1e9}) == 2 * n**3
    assert product.floor_ms({"float64_per_s": 1e9, "bytes_per_s": 1000}) == 3 * 8 * n**2


def test_a_product_of_bytes_is_not_bound_by_the_floating_point_rate():
    product = PROGRAMS["byte_product"]
    n = product.sizes["n"]
    assert product.floor_ms({"float32_per_s": 1, "bytes_per_s": 1000}) == (4 + 1 + 1) * n**2


def test_a_worker_that_dies_costs_only_its_row():
    worker = Worker("time_program", ["no_such_program", "emulator"], patience_s=100)
    assert worker.wait_until_ready().measure() == {"failure": "FAILED"}


@needs_clang
def test_a_worker_that_dies_while_it_waits_its_turn_has_failed():
    worker = Worker("time_program", ["vector_matrix", "emulator", "-polly=false"], patience_s=100)
    worker.wait_until_ready()._process.kill()
    worker._process.wait()
    assert worker.measure().get("failure") == "FAILED"


def test_the_chart_names_every_program(tmp_path):
    pytest.importorskip("matplotlib")
    rows = [
        {"program": "first", "result": "same bits", "device_ms": 1, "cpu_ms": 90},
        {"program": "second", "result": "FAILED", "library_ms": None},
    ]
    chart.draw({"device": "a card", "programs": rows}, tmp_path / "chart.svg")
    assert {"first", "second"} <= {*ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()}


@needs_clang
@pytest.mark.parametrize("name", ["gas", "multigrid", "seismic", "conjugate_gradients"])
def test_an_application_gives_its_plain_builds_output_on_the_emulator(name, tmp_path):
    if name == "seismic" and not find_compiler("flang"):
        pytest.skip("needs flang")
    benchmark = ("python", "-m", "tools.benchmark.applications", "--emulate")
    command(*benchmark, "build", tmp_path, "--programs", name)
    assert "same bits" in command(*benchmark, "run", tmp_path, "--programs", name).stdout
