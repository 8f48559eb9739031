"""A budget's limit of CPU time stops isl, and leaves its context fit for use."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import islpy as isl
import pytest

from passes.algebra import alarm
from passes.algebra.budget import BudgetExceededError, Limit
from passes.algebra.sets import Sets

UNLIMITED = 0


def count(sets, side):
    cube = f"{{ [i, j, k, l] : 0 <= i, j, k, l < {side} and i + j + k < 3l }}"
    return isl.Set.read_from_str(sets.context, cube).count_val().to_python()


def stopped(seconds=0.02):
    sets = Sets()
    with pytest.raises(BudgetExceededError), sets.within(Limit(UNLIMITED, seconds)):
        count(sets, 10**6)
    return sets


def test_this_islpy_can_be_aborted():
    assert alarm.is_available()


@pytest.mark.parametrize("seconds", [0, 0.001, 0.1])
def test_an_endless_call_is_stopped_and_the_next_one_works(seconds):
    assert count(stopped(seconds), 2) == 7


def test_an_enclosing_limit_outlasts_the_inner_ones():
    sets = Sets()
    counts = []

    def inside():
        for seconds in (0.01, 1000):
            with suppress(BudgetExceededError), sets.within(Limit(UNLIMITED, seconds)):
                count(sets, 10**6)
            counts.append(count(sets, 2))

    with pytest.raises(BudgetExceededError), sets.within(Limit(UNLIMITED, 0.3)):
        inside()
    assert counts == [7]
    assert count(sets, 2) == 7


def test_half_a_result_is_not_taken_for_a_whole_one():
    sets = Sets()
    points = isl.Set.read_from_str(sets.context, "{ [i, j] : 0 <= i, j < 100000 and i < 3j }")
    with pytest.raises(BudgetExceededError), sets.within(Limit(5000)):
        points.count_val()


def test_waiting_and_other_threads_use_up_no_time():
    sets = Sets()
    with sets.within(Limit(UNLIMITED, 0.1)):
        with ThreadPoolExecutor(4) as pool:
            assert len(list(pool.map(stopped, [0.05] * 8))) == 8
        time.sleep(0.2)
        assert count(sets, 2) == 7


def test_a_wrong_address_turns_the_alarm_off_and_harms_nothing(monkeypatch):
    monkeypatch.setattr(alarm, "_address", lambda _: 8)
    monkeypatch.setattr(alarm, "_libraries", alarm._libraries.__wrapped__)
    sets = Sets()
    with sets.within(Limit(UNLIMITED, 0)):
        assert count(sets, 2) == 7
