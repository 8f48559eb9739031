"""python -m tools.fuzz: runs generated programs plain and offloaded, and prints the counts."""

from __future__ import annotations

import argparse
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..dev import cache, native
from .case import Case
from .generate import FAMILIES, generate
from .shrink import shrink
from .trial import Bench, Verdict
from .workers import trials


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", type=_saved, help="saved cases to run, in place of generated ones")
    add("--seed", type=int, default=0, help="the first seed")
    add("--count", type=int, default=100, help="the number of seeds")
    add("--minutes", type=float, default=float("inf"), help="start no program after this time")
    add("--jobs", type=int, default=1, help="how many programs run at once")
    add("--family", nargs="+", choices=FAMILIES, default=(), help="generate only these")
    add("--device", default="emulator", help="as in POLLY_DEVICE")
    add("--cache", action="store_true", help="keep clang's output, for a machine without clang")
    add("--no-shrink", action="store_true", help="save failing cases as they are")
    add("--output", type=Path, default=cache.FOLDER / "fuzz", help="the folder for failing cases")
    add("--verbose", action="store_true", help="print a line for every program")
    return parser.parse_args()


def _saved(name: str) -> tuple[str, Case]:
    """Either of the two files that `_report` writes stands for the case."""
    path = Path(name)
    path = path.with_suffix(".json") if path.suffix == ".c" else path
    try:
        return path.stem, Case.from_json(path.read_text())
    except (OSError, ValueError, KeyError) as error:
        raise argparse.ArgumentTypeError(f"'{path}' is not a saved case: {error}") from None


def _report(name: str, case: Case, verdict: Verdict, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_text(case.to_json())
    notes = [verdict.fault, verdict.detail, case.flags, case.options, verdict.call]
    comment = "".join(f"// {line}\n" for note in notes for line in str(note).splitlines())
    (folder / f"{name}.c").write_text(comment + "\n// The second file:\n".join(case.sources()))
    print(f"{name}: {verdict.fault}; see {folder / name}.c", flush=True)


def _summary(verdicts: list[tuple[str, Verdict]]) -> None:
    print(f"{'family':<16}{'programs':>10}{'launching':>10}{'calls':>10}{'faults':>10}")
    for family in [*sorted({family for family, _ in verdicts}), "all"]:
        own = [v for name, v in verdicts if family in (name, "all") and (v.calls or v.fault)]
        figures = (
            len(own),
            sum(each.launches > 0 for each in own),
            sum(each.calls for each in own),
            sum(bool(each.fault) for each in own),
        )
        print(f"{family:<16}{''.join(f'{each:>10}' for each in figures)}")
    idle = [each for _, each in verdicts if not each.launches and not each.fault]
    print(f"discarded, with no defined call: {sum(not each.calls for each in idle)}")
    for reason, count in Counter(why for each in idle for why in each.reasons).most_common():
        print(f"no launch, {reason}: {count}")


def _stop_on_signals() -> None:
    """The first ends the campaign. A second, as `timeout` sends, must not cut the counts short."""
    endings = (signal.SIGINT, signal.SIGTERM)

    def stop(_number: int, _frame: object) -> None:
        for each in endings:
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt

    for each in endings:
        if signal.getsignal(each) is not signal.SIG_IGN:
            signal.signal(each, stop)


def _in_time(
    cases: Iterable[tuple[str, Case]], minutes: float, running: list[str]
) -> Iterator[tuple[str, Case]]:
    """Adds the name of each to `running` as it is taken."""
    deadline = time.monotonic() + 60 * minutes
    for name, case in cases:
        if time.monotonic() >= deadline:
            return
        running.append(name)
        yield name, case


def main() -> int:
    arguments = _arguments()
    native.build_if_stale()
    bench = Bench(arguments.device, arguments.cache)
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    generated = ((str(seed), generate(seed, arguments.family)) for seed in seeds)
    saved = arguments.cases
    running: list[str] = []
    verdicts = []
    try:
        _stop_on_signals()
        in_time = _in_time(saved or generated, arguments.minutes, running)
        for name, case, verdict in trials(in_time, bench, arguments.jobs):
            running.remove(name)
            verdicts.append((case.family, verdict))
            if arguments.verbose:
                print(
                    name, case.family, verdict.calls, verdict.launches, *verdict.reasons, flush=True
                )
            if verdict.fault:
                _report(name, case, verdict, arguments.output)
                if not arguments.no_shrink and not verdict.fault.startswith("hang"):
                    _report(f"{name}-small", *shrink(case, verdict, bench), arguments.output)
    except KeyboardInterrupt:
        print(f"interrupted; still running: {' '.join(running) or 'none'}")
    _summary(verdicts)
    return any(verdict.fault for _, verdict in verdicts)


if __name__ == "__main__":
    sys.exit(int(main()))
