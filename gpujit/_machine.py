"""What this machine has to offer: the driver, its devices and compilers."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from typing import Any

from ._errors import DeviceError

OLDEST_LLVM, NEWEST_LLVM = 14, 22
"""The newest is llvmlite's own: it reads no later IR, and no earlier release reads ours."""


@dataclass(frozen=True)
class Device:
    ordinal: int
    name: str
    architecture: str
    multiprocessors: int
    memory_bytes: int
    managed_memory: bool


def driver_version() -> str:
    """The CUDA version that the driver supports. Raises `DeviceError` without a driver."""
    # cuda-python loads only drivers of its own age, and an older one is worth naming.
    number = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number))
    except OSError as error:
        raise DeviceError("libcuda.so.1 cannot be loaded") from error
    version = number.value
    return f"{version // 1000}.{version % 1000 // 10}"


def devices() -> list[Device]:
    """The GPUs. No context is created. Raises `DeviceError` if the driver does not start."""
    _ask("cuInit", 0)
    return [_describe(ordinal) for ordinal in range(_ask("cuDeviceGetCount"))]


def has_gpu() -> bool:
    try:
        return bool(devices())
    except DeviceError:
        return False


def find_compiler(name: str) -> str | None:
    """The path of `clang` or `flang`: `POLLY_CLANG` or `POLLY_FLANG`, else the newest usable."""
    if chosen := os.environ.get(f"POLLY_{name.upper()}"):
        return shutil.which(chosen)
    found = {
        version: path
        for version in range(OLDEST_LLVM, NEWEST_LLVM + 1)
        if (path := shutil.which(f"{name}-{version}"))
    }
    if NEWEST_LLVM not in found and (plain := shutil.which(name)):
        version = _version_of(plain)
        if OLDEST_LLVM <= version <= NEWEST_LLVM:
            found[version] = plain
    return found[max(found)] if found else None


def _version_of(compiler: str) -> int:
    try:
        banner = subprocess.run([compiler, "--version"], capture_output=True, check=False).stdout
    except OSError:
        return 0
    match = re.search(rb"version (\d+)", banner)
    return int(match[1]) if match else 0


def _describe(ordinal: int) -> Device:
    device = _ask("cuDeviceGet", ordinal)

    def attribute(name: str) -> int:
        key = getattr(_driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_ask("cuDeviceGetAttribute", key, device))

    major, minor = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
    return Device(
        ordinal=ordinal,
        name=_ask("cuDeviceGetName", 256, device).partition(b"\0")[0].decode(),
        architecture=f"sm_{major}{minor}",
        multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
        memory_bytes=int(_ask("cuDeviceTotalMem", device)),
        managed_memory=bool(attribute("MANAGED_MEMORY")),
    )


def _driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError("cuda-python is not installed") from error
    return driver


def _ask(function: str, *arguments: object) -> Any:
    """Calls the driver, and gives the call's one answer, if it has any."""
    try:
        status, *answers = getattr(_driver(), function)(*arguments)
    except (RuntimeError, OSError) as error:
        raise DeviceError(
            f"the driver is for CUDA {driver_version()}, and this cuda-python cannot load it to "
            "list devices; offloaded programs do not need cuda-python, and may still run"
        ) from error
    if int(status) != 0:
        raise DeviceError(f"{function} gives {status.name}")
    return answers[0] if answers else None
