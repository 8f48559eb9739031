"""The parts of the build that pyproject.toml cannot state: the packages and the C runtime."""

import runpy
from pathlib import Path
from typing import ClassVar

from setuptools import Command, Distribution, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build import build

ROOT = Path(__file__).resolve().parent


class BuildRuntime(Command):
    """Compiles libGPURuntime: into the wheel, or in place for an editable install."""

    editable_mode = False

    def initialize_options(self) -> None:
        self.build_lib = None

    def finalize_options(self) -> None:
        self.set_undefined_options("build", ("build_lib", "build_lib"))

    def run(self) -> None:
        top = ROOT if self.editable_mode else Path(self.build_lib)
        native = runpy.run_path(str(ROOT / "tools/dev/native.py"))
        native["build"](top / "gpujit/lib")
        if self.editable_mode:
            native["compile_bytecode"]()


class Build(build):
    sub_commands: ClassVar = [*build.sub_commands, ("build_runtime", None)]


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class AnyPythonWheel(bdist_wheel):
    """The runtime does not use Python's C API, so one wheel serves every Python version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    # tools/ is installed as opt_py. Its other subpackages are for work in a checkout.
    packages=[
        *find_packages(include=["passes", "passes.*", "gpujit", "gpujit.*"]),
        "opt_py",
        "opt_py.driver",
        "opt_py.driver.whole",
        "opt_py.reporting",
    ],
    package_dir={"passes": "passes", "gpujit": "gpujit", "opt_py": "tools"},
    distclass=NativeDistribution,
    cmdclass={"build": Build, "build_runtime": BuildRuntime, "bdist_wheel": AnyPythonWheel},
)
