"""Builds the C programs in programs/ together with the runtime, and runs their scenarios.

RUNTIME_TEST_CFLAGS adds compiler flags, such as -fsanitize=thread; CC chooses the compiler.
"""

import fcntl
import json
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from tools.dev import native

PROGRAMS = Path(__file__).resolve().parent / "programs"
COMPILER = [
    *shlex.split(os.environ.get("CC", "cc")),
    *("-std=c11", "-D_GNU_SOURCE", "-O1", "-g", "-fPIC", "-pthread", "-Wall", "-Wextra", "-Werror"),
    f"-I{native.PACKAGE / 'runtime'}",
    *shlex.split(os.environ.get("RUNTIME_TEST_CFLAGS", "")),
]


@dataclass(frozen=True)
class Outcome:
    status: int
    words: list[str]
    stdout: str
    stderr: str
    stats: dict

    @property
    def reasons(self):
        """Why any region stayed on the CPU, as one text."""
        return "\n".join(text for region in self.stats["regions"] for text in region["reasons"])


def _build(folder):
    def compile_to(name, *arguments):
        subprocess.run([*COMPILER, *arguments, "-o", folder / name], check=True)

    (folder / "mock").mkdir(exist_ok=True)
    compile_to("mock/libcuda.so.1", "-shared", PROGRAMS / "mock_libcuda.c")
    for answer in (1, 2):
        compile_to(f"plugin{answer}.so", "-shared", f"-DANSWER={answer}", PROGRAMS / "plugin.c")
    compile_to("cycled.so", "-shared", PROGRAMS / "cycled.c")
    names = ("harness", "regions", "process", "twins", "memory", "streams", "startup")
    sources = [PROGRAMS / f"{name}.c" for name in names]
    for part in ("runtime", "emulator"):
        sources += sorted((native.PACKAGE / part).rglob("*.c"))
    objects = [folder / f"{source.parent.name}-{source.stem}.o" for source in sources]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda target, source: compile_to(target, "-c", source), objects, sources))
    compile_to("scenarios", *objects, "-rdynamic", "-ldl")


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The folder of the compiled programs, which all of pytest's workers share."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "runtime-programs"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "scenarios").exists():
            _build(folder)
    return folder


@pytest.fixture
def run(built, tmp_path):
    """Runs a scenario. Keywords are POLLY_* variables; the device "mock" is a stand-in libcuda."""

    def run_scenario(*arguments, device="emulator", status=0, launcher=(), **variables):
        stats = tmp_path / "stats.json"
        stats.unlink(missing_ok=True)
        environment = {key: text for key, text in os.environ.items() if "POLLY_" not in key}
        settings = {"device": device, "stats": stats, "managed_backing": "pinned", **variables}
        if device in ("mock", "mock-unset"):
            environment["LD_LIBRARY_PATH"] = str(built / "mock")
            settings["device"] = "cuda" if device == "mock" else ""
        assert device in ("emulator", "mock") or settings["managed_backing"] == "pinned"
        environment |= {f"POLLY_{key.upper()}": str(value) for key, value in settings.items()}
        command = [*launcher, built / "scenarios", *map(str, arguments)]
        done = subprocess.run(
            command, env=environment, capture_output=True, errors="replace", timeout=60, check=False
        )
        assert status is None or done.returncode == status, done.stderr
        figures = json.loads(stats.read_text()) if stats.exists() else {}
        return Outcome(done.returncode, done.stdout.split(), done.stdout, done.stderr, figures)

    return run_scenario


@pytest.fixture(params=["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def target(request):
    """The emulator, then a real GPU."""
    return request.param


@pytest.fixture(params=["mock", pytest.param("cuda", marks=pytest.mark.gpu)])
def libcuda(request):
    """The stand-in for libcuda, then the real one."""
    return request.param
