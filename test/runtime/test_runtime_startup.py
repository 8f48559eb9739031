"""Start-up in a second thread, decisions by times and by counts, and the card in use.

programs/startup.c explains the steps. With the default costs, the second thread starts once
repeated calls have forgone 100 ms, and a decision by counts moves at 150 ms.
"""

import ctypes.util
import os
import re

import pytest

SANITIZED = "sanitize" in os.environ.get("RUNTIME_TEST_CFLAGS", "")
BEGIN = "a:60:60:4"
"""Its last call sets the second thread to work."""
GEFORCE = "clock=1500000,memory_clock=8000000,bus=128,ratio=64"
"""With the emulator's three multiprocessors, 9 G double-precision instructions a second."""


@pytest.fixture
def steps(run):
    def run_steps(*arguments, start=400, device="mock", **variables):
        return run("steps", *arguments, device=device, emulator_start_ms=start, **variables)

    return run_steps


@pytest.mark.parametrize(
    "calls",
    [["a:1:0:80"], ["a:200:0:2"], ["abc:300:0:1"], ["x:1:0:80"]],
    ids=["short", "twice", "each once", "by counts"],
)
def test_a_short_program_never_opens_the_driver(steps, calls):
    *ran, driver = steps(*calls, "driver").words
    assert (set("".join(ran)), driver) == ({"."}, "closed")


@pytest.mark.parametrize("device", ["mock", "emulator"])
def test_the_original_loops_go_on_while_the_gpu_starts(steps, device):
    outcome = steps("a:5:5", device=device)
    reasons = outcome.stats["regions"][0]["reasons"]
    assert 0 < reasons["not yet worth starting the GPU"] < 25
    assert reasons["the GPU was still starting"] > 1
    assert outcome.stats["launches"] == 1
    assert outcome.stats["startup_ms"] > 400 > outcome.stats["regions"][0]["startup_ms"]


def test_a_team_of_threads_goes_on_for_longer_before_the_gpu_starts(steps, tmp_path):
    assert steps(BEGIN, "driver", test_team=1).words[-1] == "closed"
    (costs := tmp_path / "costs").write_text("team_warm_up = 0.6\n")
    assert steps("a:60:60:9", "driver", test_team=1, costs=costs).words[-1] == "open"
    costs.write_text("warm_up = 0.2\n")
    assert steps(BEGIN, "driver", test_team=1, costs=costs).words[-1] == "open"


def test_a_team_that_is_decided_by_counts_moves_late_and_at_one_count(steps):
    assert steps("x:100:0:12", "driver", test_team=1).words == ["." * 12, "closed"]
    quick, slow = (steps("x:100:0:80", start=each, test_team=1).words for each in (0, 600))
    assert quick == slow
    assert re.fullmatch(r"\.{20,60}x+", quick[0])


def test_regions_move_together_with_their_kernels_loaded(steps):
    outcome = steps("c:5:5:1", "ab:5:5", "loads", test_mock="load=100")
    assert re.fullmatch(r"\.+b?ab", outcome.words[1])
    assert outcome.words[2] == "2"  # c belongs to the set-up
    assert all(region["startup_ms"] < 100 for region in outcome.stats["regions"])


def test_one_call_that_pays_for_the_start_up_waits_for_it(steps):
    assert steps("a:700:0:1").words == ["a"]
    assert steps("x:700:0:1").words == ["x"]
    assert steps(BEGIN, "b:700:0:1").words == ["....", "b"]


@pytest.mark.parametrize("rest", [0, 300, 500], ids=["driver", "context", "kernels"])
def test_exit_waits_until_the_thread_has_left_the_driver(steps, rest):
    outcome = steps(BEGIN, f"rest={rest}", "driver", test_mock="load=300")
    assert (outcome.words, outcome.stderr) == (["....", "open"], "")


def test_exit_does_not_wait_for_the_rest_of_the_start_up(steps):
    outcome = steps(BEGIN[:-1] + "3", "a:60:0:1", start=1000, test_count="cuDevicePrimaryCtxRetain")
    assert "counted cuDevicePrimaryCtxRetain 0" in outcome.stderr


def test_the_start_up_outlives_the_thread_that_began_it(steps):
    assert steps(f"thread={BEGIN}", "a:5:5").words[1].endswith(".a")


@pytest.mark.parametrize("rest", [0, 300, 500], ids=["driver", "context", "kernels"])
def test_a_fork_during_the_start_up(steps, rest):
    outcome = steps(BEGIN, f"rest={rest}", "fork", "a:5:5", test_mock="load=300")
    # In the child, LeakSanitizer remarks on each of the parent's threads.
    said = [line for line in outcome.stderr.splitlines() if "was not suspended" not in line]
    assert (outcome.stats["launches"], said) == (1, [])


def test_signals_go_to_the_programs_own_threads(steps):
    assert steps(BEGIN, "signal", "a:5:5").stats["launches"] == 1


@pytest.mark.skipif(SANITIZED, reason="the sanitizers object to exit in a signal handler")
@pytest.mark.parametrize("then", ["rest=5000", "b:700:0:1"], ids=["at work", "waiting"])
def test_a_signal_handler_may_exit(steps, then):
    assert not steps(BEGIN, "alarm", then, start=1000, status=7).stderr


@pytest.mark.parametrize("delay", [0, 400])
def test_a_library_may_be_closed_while_its_kernels_are_wanted(steps, delay):
    outcome = steps(f"unload={delay}", "a:5:5", test_mock="load=300", test_count="live_modules")
    assert outcome.stats["launches"] == 1
    assert "counted live_modules 1" in outcome.stderr


def test_a_start_that_fails_leaves_the_program_on_the_cpu(steps):
    outcome = steps("a:5:5:60", device="mock-unset", start=0, emulator_fail="cuInit")
    assert outcome.words == ["." * 60]
    assert "no usable GPU: cuInit" in outcome.reasons
    assert "cannot use device cuda" in steps("a:5:5", emulator_fail="cuInit", status=1).stderr


@pytest.mark.skipif(ctypes.util.find_library("cuda") is not None, reason="there is a driver")
def test_without_a_driver_there_is_no_second_thread(steps):
    outcome = steps("threads", BEGIN, "threads", "a:60:0:20", device="", debug=1)
    assert outcome.words[0] == outcome.words[2]
    assert "no CUDA driver" in outcome.reasons
    assert outcome.stderr.count("estimates:") < 7


def test_a_slow_cpu_is_noticed(steps):
    assert len(steps("a:0.05:5", start=0).words[0]) < 200  # the counts alone would take 3,000 calls


def test_a_fast_cpu_is_noticed(steps):
    assert steps("a:100:0.01:50", "driver").words == ["." * 50, "closed"]


def test_a_slow_gpu_is_noticed_and_tried_again(steps):
    outcome = steps("a:700:0:1", "b:2:2", "b:2:2:1200", start=0, test_mock="launch=8")
    assert re.match(r"bb\.{100,}bbb\.", outcome.words[2])


@pytest.mark.parametrize("regions", ["x", "ax"])
def test_where_bits_may_differ_counts_alone_decide(steps, regions):
    slow_cpu = steps(f"{regions}:10:25:20", start=0)
    slow_gpu = steps(f"{regions}:10:0:20", start=600, test_mock="launch=20")
    assert slow_cpu.words == slow_gpu.words
    assert re.fullmatch(rf"\.{{15,25}}[{regions}]+", slow_cpu.words[0])


def test_what_times_decided_earlier_does_not_sway_the_counts(steps):
    moved = steps("a:1:5:100", "ax:10:0:20", start=0)
    stayed = steps("a:1:0:100", "ax:10:0:20", start=0)
    assert ("a" in moved.words[0], "a" in stayed.words[0]) == (True, False)
    assert moved.words[1][3:] == stayed.words[1][3:]
    assert moved.words[1].index("x") == stayed.words[1].index("x")


def test_one_call_whose_bits_may_differ_leaves_times_in_charge(steps):
    assert "a" in steps("x:10:0:1", "a:1:5:100", start=0).words[1]
    assert "a" not in steps("x:10:0:1", "skip", "a:1:5:100", start=0).words[1]


def test_a_file_that_sets_only_patience_starts_in_the_foreground(steps, tmp_path):
    (costs := tmp_path / "costs").write_text("context = 100e6\nkernels = 0\npatience = 2\n")
    assert steps("a:21:0:11", costs=costs).words == ["." * 10 + "a"]
    costs.write_text("context = 0\nkernels = 0\n")
    assert steps("a:1:0:2", costs=costs).words == ["aa"]


@pytest.mark.parametrize("region", ["a", "x"])
def test_a_card_with_slow_doubles_is_not_given_them(steps, tmp_path, region):
    assert steps(f"{region}:700:0:1", start=0, test_mock=GEFORCE).words == ["."]
    (costs := tmp_path / "costs").write_text("gpu_double = 0.001\n")
    assert steps(f"{region}:700:0:1", start=0, test_mock=GEFORCE, costs=costs).words == [region]


def test_the_cards_memory_rate_scales_the_estimate(steps):
    stderr = steps("a:800:0:1", start=0, test_mock="memory_clock=2619000,bus=512", debug=1).stderr
    assumed, known = map(float, re.findall(r"(\S+) ms in kernels", stderr))
    assert (assumed, known) == pytest.approx((30, 300), rel=0.01)


@pytest.mark.parametrize(
    ("own", "upstream", "lanes", "rate"),
    [("32.0", "32.0", 16, 64), ("16.0", "8.0", 4, 4), ("8.0", "2.5", 1, 0.25), ("?", "?", 16, 0)],
)
def test_the_link_is_as_fast_as_its_slower_end(run, tmp_path, own, upstream, lanes, rate):
    (card := tmp_path / "card").mkdir()
    (card / "max_link_speed").write_text(f"{own} GT/s PCIe\n")
    (card / "current_link_width").write_text(f"{lanes}\n")
    (tmp_path / "max_link_speed").write_text(f"{upstream} GT/s PCIe\n")
    assert float(run("link_rate", card).stdout) == rate


def test_code_that_passes_seven_counts(run):
    assert run("seven_counts", 10**5, 10**9, 10**11, device="mock").words == ["0", "0", "1"]
