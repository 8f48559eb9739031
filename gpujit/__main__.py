"""`python -m gpujit`: where the runtime is, and what it finds on this machine."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Iterator

from . import _machine, _runtime
from ._errors import DeviceError, LoadError


def _survey() -> Iterator[tuple[str, str]]:
    from passes.codegen.targets import libdevice

    try:
        yield "runtime", _runtime.library()._name
    except LoadError as error:
        yield "runtime", str(error)
    yield "header", str(_runtime.INCLUDE_DIR / "GPUJIT.h")
    try:
        devices = _machine.devices()
        yield "driver", f"CUDA {_machine.driver_version()}"
    except DeviceError as error:
        devices = []
        yield "driver", f"not usable: {error}"
    for device in devices:
        facts = (
            device.name,
            device.architecture,
            f"{device.multiprocessors} multiprocessors",
            f"{device.memory_bytes / 2**30:.1f} GiB",
            "managed memory" if device.managed_memory else "no managed memory",
        )
        yield f"cuda:{device.ordinal}", ", ".join(facts)
    if not devices:
        yield "devices", "none; POLLY_DEVICE=emulator runs kernels on the CPU"
    yield "libdevice", libdevice.find() or "not found"
    for compiler in ("clang", "flang"):
        yield compiler, _machine.find_compiler(compiler) or "not found"


def _main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    parser = argparse.ArgumentParser(
        prog="python -m gpujit",
        description="Print the driver, devices, libdevice and compilers that opt-py finds.",
        allow_abbrev=False,
    )
    for flag, folder, file in (
        ("--libdir", _runtime.LIBRARY_DIR, "libGPURuntime.so"),
        ("--includedir", _runtime.INCLUDE_DIR, "GPUJIT.h"),
    ):
        text = f"print only the folder of {file}"
        parser.add_argument(flag, action="append_const", dest="folders", const=folder, help=text)
    if folders := parser.parse_args().folders:
        print(*folders, sep="\n")
    else:
        for label, finding in _survey():
            print(f"{label + ':':<11}{finding}")


if __name__ == "__main__":
    try:
        _main()
        sys.stdout.flush()
    except OSError as failure:
        sys.stdout = sys.stderr  # or Python would try again on its way out
        sys.exit(f"python -m gpujit: error: {failure.strerror}")
