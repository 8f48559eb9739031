"""Fixtures and hooks for every test. test/support/__init__.py shows how to write one.

- lit/: FileCheck tests of the compiler's output. `lit.cfg.py` lists the substitutions.
- execution/, managed/: programs that run plain and offloaded, on the emulator and on a GPU.
- residency/: the cost model, and data that stays on the device.
- runtime/: libGPURuntime and the emulator, from C and from host IR in Polly's calling conventions
  of 2017 and 2019. Each driver call is failed in turn. `-DGPUEMU_PORTABLE_FIBERS` in
  `RUNTIME_TEST_CFLAGS` tests the fibers that other processors than x86-64 use.
- mpi/, openmp/: programs under Debian's MPICH, Open MPI and libomp.
- frontends/: C++, Fortran, Rust and Numba, and the advice in remarks.
- reader/: our reading of each instruction against LLVM's, also for 300 mutants of a file
  (`READER_TEST_MUTANTS=N` for more); odd files, hostile names and limits.
- commands/, python/, fuzz/: the commands, `gpujit` and the fuzzer.
- support/: what the tests are written with.
"""

import faulthandler
import functools
import gc
import os
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from gpujit import _machine, _runtime  # noqa: E402
from passes.rejection import Reason, Rejection  # noqa: E402
from support import lit_items, ptx  # noqa: E402
from tools.dev import native  # noqa: E402

LIT_FOLDER = Path(__file__).resolve().parent / "lit"
has_gpu = functools.cache(_machine.has_gpu)


def pytest_addoption(parser):
    parser.addoption(
        "--rehearse",
        action="store_true",
        help="run the GPU tests on the emulator, which caches the IR that they need",
    )


def pytest_configure(config):
    for variable in ("POLLY_DEVICE", "POLLY_STATS"):
        os.environ.pop(variable, None)
    os.environ["POLLY_CACHE_DIR"] = ""
    gc.set_threshold(100_000, 5, 20)  # The default spends a tenth of the time on cached results.
    if has_gpu():
        os.environ.setdefault("POLLY_MANAGED_BACKING", "pinned")
    if not hasattr(config, "workerinput"):
        native.build_if_stale()
        native.compile_bytecode()
    ptx.assemble_every_compilation()


def crash_log(worker):
    return Path(tempfile.gettempdir(), f"opt-py-{worker['testrunuid']}-{worker['workerid']}")


def pytest_sessionstart(session):
    """A worker's last traceback would be lost among the dots, so it goes to a file."""
    if worker := getattr(session.config, "workerinput", None):
        log = crash_log(worker).open("w")
        faulthandler.enable(log)
        session.config.add_cleanup(crash_log(worker).unlink)


def pytest_handlecrashitem(report):
    log = crash_log(report.node.workerinput)
    report.longrepr += f"\n{log.read_text() or 'It was killed, or it called exit.'}"
    log.unlink()


def pytest_report_header():
    assembler = ptx.ptxas() or "not found, so PTX is not assembled"
    return f"GPU: {'yes' if has_gpu() else 'no'}; ptxas: {assembler}"


def pytest_collect_file(file_path, parent):
    if file_path.is_relative_to(LIT_FOLDER) and lit_items.is_test(file_path):
        return lit_items.LitFile.from_parent(parent, path=file_path)
    return None


def pytest_runtest_setup(item):
    marker = item.get_closest_marker("gpu")
    if marker is None:
        return
    if item.config.getoption("rehearse"):
        if not marker.kwargs.get("can_rehearse"):
            pytest.skip("needs a real GPU")
    elif not has_gpu():
        pytest.skip("needs a GPU")


@pytest.fixture(params=["emulator", pytest.param("cuda", marks=pytest.mark.gpu(can_rehearse=True))])
def device(request, monkeypatch):
    """The name of each device in turn, selected in this process and for its children."""
    name = "emulator" if request.config.getoption("rehearse") else request.param
    monkeypatch.setenv("POLLY_DEVICE", name)
    _runtime.select_device(name)
    return name


@pytest.fixture(params=[False, True], ids=["copy", "managed"])
def managed(request):
    """Copy mode, then managed mode."""
    return request.param


@pytest.fixture
def without_free_form(monkeypatch):
    """Leaves every nest to the polyhedral model."""

    def refuse(*_):
        raise Rejection(Reason.TooComplex, None, "free-form nests are turned off")

    monkeypatch.setattr("passes.scop.freeform.build._screen", refuse)
