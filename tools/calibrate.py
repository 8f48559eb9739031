"""`calibrate-py`: measures the cost model's constants on this machine, for `POLLY_COSTS`."""

from __future__ import annotations

import argparse
import sys

from . import files
from .command import guarded
from .diagnostics import CommandError, report

_NAME = "calibrate-py"


def _run() -> int:
    parser = argparse.ArgumentParser(
        prog=_NAME,
        description="Measure the cost model's constants. Programs use the result when the "
        "environment variable POLLY_COSTS names it.",
        allow_abbrev=False,
    )
    parser.add_argument("-o", dest="output", default="-", metavar="FILE", help="write it here")
    arguments = parser.parse_args()

    import gpujit
    from gpujit import _runtime

    from . import probes

    try:
        lines = ["# Nanoseconds, measured by calibrate-py.", *_lines(probes.cpu_costs())]
        context = {"context": probes.context_cost()}
        if (device := _runtime.device_name()).startswith("cuda"):
            lines += [f"# {device}", *_lines(probes.gpu_costs() | probes.driver_costs() | context)]
        else:
            report(_NAME, "warning", "no GPU is in use, so only the CPU's costs are measured")
    except gpujit.Error as error:
        raise CommandError(str(error)) from None
    files.write(arguments.output, "".join(f"{line}\n" for line in lines))
    return 0


def _lines(costs: dict[str, float]) -> list[str]:
    return [f"{name} = {value:.3g}" for name, value in costs.items()]


def main() -> int:
    return guarded(_NAME, _run)


if __name__ == "__main__":
    sys.exit(main())
