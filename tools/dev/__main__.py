"""`python -m tools.dev`: builds the runtime in place, and runs tests and benchmarks on a GPU."""

from __future__ import annotations

import argparse
import sys

from . import gpu, native


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tools.dev", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    build = commands.add_parser("build", help="rebuild libGPURuntime in gpujit/lib")
    build.add_argument("--strict", action="store_true", help="make warnings errors")

    choice = argparse.ArgumentParser(add_help=False)
    choice.add_argument(
        "--steps",
        nargs="+",
        choices=gpu.STEPS,
        default=gpu.DEFAULT_STEPS,
        help=f"default: {' '.join(gpu.DEFAULT_STEPS)}",
    )
    choice.add_argument("--tests", nargs="+", default=[], metavar="PATH", help="only these tests")
    choice.add_argument("-k", default="", metavar="EXPRESSION", help="as in pytest")
    choice.add_argument(
        "--programs", nargs="+", default=[], metavar="NAME", help="only these benchmark programs"
    )
    commands.add_parser(
        "prepare", parents=[choice], help="where clang is: fill .cache with what 'gpu' needs"
    )
    run = commands.add_parser(
        "gpu", parents=[choice], help="where a GPU is: run the GPU tests and the benchmark"
    )
    run.add_argument("--json", metavar="FILE", help="write the benchmark's figures here too")
    libm = commands.add_parser("libm", help="compare the kernels' math functions with the host's")
    libm.add_argument("--samples", type=int, default=10**9, help="for each function; default: 10⁹")
    return parser


def main() -> int:
    arguments = _parser().parse_args()
    native.compile_bytecode()
    try:
        if arguments.command == "build":
            native.build(strict=arguments.strict)
            return 0
        native.build_if_stale()
    except native.BuildError as error:
        sys.exit(f"error: {error}")
    if arguments.command == "libm":
        from . import libm  # The other commands work without NumPy and islpy.

        return libm.run(arguments.samples)
    selection = gpu.Selection(arguments.steps, arguments.tests, arguments.k, arguments.programs)
    if arguments.command == "prepare":
        return gpu.prepare(selection)
    return gpu.run(selection, arguments.json)


if __name__ == "__main__":
    sys.exit(main())
