"""An installed copy does the main job outside the checkout."""

import shutil
import subprocess
import sys

import pytest

from support import ROOT, command
from tools.dev import frontend

FILL = "int a[99]; int main() { for (int i = 0; i < 99; i++) a[i] = i; return a[98] - 98; }"
PIP = ("-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index")


@pytest.fixture
def sources(tmp_path):
    """A copy of the project, so that building leaves nothing in the checkout."""
    copy = tmp_path / "sources"
    for folder in ("passes", "gpujit", "tools"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("lib", "*.pyc"))
    for file in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md"):
        shutil.copy(ROOT / file, copy)
    return copy


def assert_works(requirement, sources):
    site = sources.parent / "site"
    command("python", *PIP, "--target", site, requirement, PYTHONPATH="")
    shutil.rmtree(sources)
    installed = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert installed == {"bin", "gpujit", "opt_py", "passes"}

    def python(*arguments, **how):
        return command("python", *arguments, cwd=site.parent, PYTHONPATH=site, **how).stdout

    assert python(ROOT / "examples/blur.py").endswith("as NumPy\nlaunches: 1 (emulator)\n")
    assert "@polly_launchKernel" in python(site / "bin/opt-py", ROOT / "examples/blur.ll")
    program = "define i32 @main() { ret i32 7 }"
    python(site / "bin/lli-py", "-", stdin=program, status=7, POLLY_DEVICE="emulator")
    if frontend.clang():
        (site.parent / "fill.c").write_text(FILL)
        flags = ("--emulate", "-polly-acc-mincompute=0")
        assert "launches:  1 " in python(site / "bin/compare-py", *flags, "fill.c")
        python(site / "bin/clang-py", "-g", "fill.c")
        assert "The run took" in python(site / "bin/report-py", "--run", "./a.out")
        assert "clang version" in python(site / "bin/clang++-py", "--version")
    python("-c", "import gpujit.numba, opt_py.flang")
    assert python("-m", "gpujit", "--libdir").strip() == str(site / "gpujit/lib")
    assert (site / "gpujit/lib/libGPURuntime.a").is_file()
    assert (site / "gpujit/runtime/GPUJIT.h").is_file()


def test_a_wheel_built_from_the_source_distribution(sources, tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, sources]
    subprocess.run(build, check=True)
    (wheel,) = tmp_path.glob("*-py3-none-linux_*.whl")
    assert_works(wheel, sources)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_an_install_from_a_git_url(sources):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in ("init -q", "add .", "commit -q --no-gpg-sign -m sources"):
        subprocess.run([*git, *step.split()], cwd=sources, check=True)
    assert_works(f"git+{sources.as_uri()}", sources)
