"""A fixed set of generated programs, and proof that the generator catches planted faults."""

import itertools
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from passes import pipeline
from passes.schedule.dependences import Dependences
from support import ROOT
from support.commands import environment
from tools.dev import frontend
from tools.fuzz import workers
from tools.fuzz.case import Case
from tools.fuzz.generate import FAMILIES, generate
from tools.fuzz.shrink import shrink
from tools.fuzz.sketch import _BALANCED, _CELL, choose
from tools.fuzz.trial import Bench
from tools.fuzz.workers import trial

pytestmark = pytest.mark.skipif(frontend.clang() is None, reason="needs clang")


@pytest.mark.parametrize("family", FAMILIES)
def test_generated_programs_give_the_same_bits(family):
    launching = 0
    for seed in range(10):
        case = generate(seed, [family])
        verdict = trial(case, Bench())
        assert not verdict.fault, f"seed {seed}: {verdict.detail}\n{case.source()}"
        launching += verdict.launches > 0
        if launching == 2:
            return
    pytest.fail("hardly any program launches a kernel")


def saved(name):
    return Case.from_json(Path(__file__).with_name(f"{name}.json").read_text())


def test_a_pointer_that_is_loaded_under_a_test_that_a_free_form_body_has_no_use_for():
    verdict = trial(saved("hoisted"), Bench())
    assert not verdict.fault
    assert verdict.launches


def test_extents_under_16_bit_counters_that_wrap_do_not_hang():
    verdict = trial(saved("narrow"), Bench())
    assert not verdict.fault
    assert verdict.reasons


@pytest.mark.parametrize(
    "name",
    [
        "blended",  # a choice of the last float before an inaccessible page, at -O0 with AVX
        "bounded",  # few dependences, but constant bounds that keep isl's scheduler for minutes
        "crowded",  # sixty statements that all depend on each other
        "strided",  # statements on every third cell, in a thread with one on every second
        "tiled",  # tiles by hand in rows of constant length, whose extremes take isl minutes
        "wrapping",  # a dependence as long as the range of an unsigned subscript
    ],
)
def test_saved_cases(name):
    verdict = trial(saved(name), Bench())
    assert not verdict.fault
    assert verdict.launches


@pytest.mark.parametrize(
    ("family", "spelling"),
    [
        ("spellings", "? &A("),  # a choice between cells of two arrays
        ("reductions", "| 1)"),  # a twist must keep integer arrays under bit operations
    ],
)
def test_rare_spellings_are_valid_c(family, spelling):
    cases = (generate(seed, [family]) for seed in itertools.count())
    for case in itertools.islice((each for each in cases if spelling in each.source()), 3):
        assert trial(case, Bench()).calls


def asleep(ir, options):
    time.sleep(100)


def test_a_hang_that_uses_no_cpu_is_a_fault(monkeypatch):
    monkeypatch.setattr(workers, "_WALL_SECONDS", 3)
    assert trial(generate(0), Bench(offload=asleep)).fault.startswith("hang")


def test_a_seed_always_gives_the_same_case():
    assert Case.from_json(generate(7).to_json()) == generate(7) != generate(8)


def first_fault(offload, family):
    """The first case that a broken compiler fails, and that the real one passes."""
    for seed in range(30):
        case = generate(seed, [family])
        verdict = trial(case, Bench(offload=offload))
        if verdict.fault:
            assert not trial(case, Bench()).fault
            return case, verdict
    pytest.fail("the planted fault was not found")


def without_the_overlap_check(ir, options):
    return pipeline.run(ir, replace(options, ignore_aliasing=True))


def test_a_dropped_overlap_check_is_caught():
    _, verdict = first_fault(without_the_overlap_check, "vectors")
    assert verdict.fault == "mismatch"
    assert verdict.call.overlap


def without_some_dependences(ir, options):
    """Runs in the trial's own process, so the patch ends with it."""
    edges = Dependences.edges
    Dependences.edges = lambda *given: {
        (source, sink): relation
        for (source, sink), relation in edges(*given).items()
        if source != sink
    }
    return pipeline.run(ir, replace(options, verify=False))


def test_a_dropped_dependence_is_caught():
    _, verdict = first_fault(without_some_dependences, "wavefronts")
    assert verdict.fault == "mismatch"


def with_short_copies(ir, options):
    result = pipeline.run(ir, options)
    shorter = re.sub(
        r"(call void @polly_copy(?:FromHost|Range)ToDevice\(.*) i64 (\S+)\)",
        lambda found: (
            f"%short.{found.start()} = sub i64 {found[2]}, 1\n"
            f"{found[1]} i64 %short.{found.start()})"
        ),
        result.ir,
    )
    return replace(result, ir=shorter)


def test_a_copy_that_is_one_byte_short_is_caught_and_shrunk():
    case, verdict = first_fault(with_short_copies, "vectors")
    small, still = shrink(case, verdict, Bench(offload=with_short_copies), most_trials=12)
    assert still.fault == verdict.fault
    assert len(small.source()) < len(case.source())


@pytest.mark.parametrize(
    "statement",
    ["Z(0) = 2147483647 + n;", "Z(0) = 1 / (n - n);", "Z(0) = (int)(n * 1e30);", "while (n == n);"],
)
def test_undefined_and_endless_calls_are_not_run(statement):
    case = generate(0)
    arrays = (replace(case.arrays[0], name="Z", rows=(), layout="flat", is_const=False),)
    case = replace(case, size_type="int", arrays=arrays, calls=case.calls[:1])
    assert trial(replace(case, body=("Z(0) = n;",)), Bench()).calls == 1
    verdict = trial(replace(case, body=(statement,)), Bench())
    assert (verdict.calls, verdict.fault) == (0, "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "timeout"])
def test_a_stopped_campaign_names_the_seeds_that_were_running(number, tmp_path):
    clang, started = tmp_path / "clang", tmp_path / "started"
    clang.write_text(f"#!/bin/sh\ntouch '{started}'\nsleep 100\n")
    clang.chmod(0o755)
    with subprocess.Popen(
        [sys.executable, "-m", "tools.fuzz", "--seed", "7", "--output", tmp_path / "faults"],
        env=environment(POLLY_CLANG=clang),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
        # A suite that runs in the background ignores Ctrl-C, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as fuzzer:
        while not started.exists() and fuzzer.poll() is None:
            time.sleep(0.05)
        # As `timeout` does.
        fuzzer.send_signal(number)
        os.killpg(fuzzer.pid, number)
        first, table = fuzzer.communicate()[0].split("\n", 1)
    assert (fuzzer.returncode, first) == (0, "interrupted; still running: 7")
    assert table.startswith("family")
    assert not (tmp_path / "faults").exists()


def test_an_array_has_one_rank_in_all_sketches_so_that_any_two_can_be_joined():
    ranks = {}
    for path in (ROOT / "tools/fuzz/sketches").iterdir():
        for seed in range(40):
            for name, subscripts in _CELL.findall(choose(Random(seed), path.read_text())):
                ranks.setdefault(name, set()).add(
                    re.sub(rf"\({_BALANCED}\)", "", subscripts).count(",")
                )
    assert len(ranks) > 10
    assert {name: found for name, found in ranks.items() if len(found) > 1} == {}
