"""The sums by which a channel finds its concurrency, and workers divide a link."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parcelflow.database.link_users import Usage
from parcelflow.transfer import shares
from parcelflow.transfer.concurrency import Concurrency

usages = st.builds(
    Usage, st.integers(1, 10), st.just(0), st.integers(0, 300), st.just(0), st.floats(0, 1e9), st.booleans()
)
workers = st.dictionaries(st.binary(min_size=1, max_size=1), usages, min_size=1, max_size=6)


def hungry(priority, rate=0.0):
    return Usage(priority, 1, 100, 0, rate, True)


def limits_over(seconds, concurrency, rate_at, start=0):
    """Run a channel of large files that is always full, and return its limit after each measurement."""
    limits = []
    for now in range(start + 2, start + seconds, 2):
        concurrency.count(2 * rate_at(concurrency.limit))
        concurrency.review(now, is_full=True)
        limits.append(concurrency.limit)
    return limits


@pytest.mark.parametrize(("first", "enough"), [(1, 1), (1, 16), (64, 4), (8, 256)])
def test_a_channel_settles_on_the_fewest_files_that_fill_its_link(first, enough):
    limits = limits_over(400, Concurrency(first, 256, 0), lambda limit: 10**7 * min(limit, enough))[20:]
    assert limits.count(enough) > 0.8 * len(limits)
    assert enough / 2 <= min(limits) <= max(limits) <= 2 * enough


def test_an_overloaded_server_halves_the_limit_once_for_each_burst_of_refusals_and_it_recovers():
    concurrency = Concurrency(64, 64, 0)
    for now in (0, 0.01, 0.02, 1, 1.01):
        concurrency.cut(now)
    assert concurrency.limit == 16
    assert limits_over(20, concurrency, lambda limit: 10**7 * limit, start=1)[-1] == 64


def test_a_channel_whose_files_all_wait_lets_a_few_more_start():
    assert limits_over(30, Concurrency(1, 256, 0), lambda _: 0)[-1] == 32


@given(workers, st.integers(1, 10**10))
def test_the_shares_of_a_rate_add_up_to_it_and_none_is_nothing(users, limit):
    divided = shares.rates(limit, users).values()
    assert (sum(divided), min(divided) > 0) == (pytest.approx(limit), True)


@given(workers, st.integers(1, 1000), st.floats(0, 2e9))
def test_every_slot_goes_to_one_worker(users, limit, now):
    divided = shares.slots(limit, users, now).values()
    assert (sum(divided), min(divided) >= 0) == (limit, True)


def test_the_urgent_get_ten_times_as_much_unless_they_cannot_use_it():
    assert shares.rates(110, {b"u": hungry(6), b"b": hungry(5)}) == pytest.approx({b"u": 100, b"b": 10})
    modest = hungry(9, rate=10)._replace(wants_more=False)
    assert shares.rates(110, {b"u": modest, b"b": hungry(5)}) == pytest.approx({b"u": 15, b"b": 95})


def test_a_single_slot_is_taken_in_turns():
    turns = [shares.slots(1, {b"u": hungry(8), b"b": hungry(5)}, now / 10)[b"b"] for now in range(2200)]
    assert sum(turns) == pytest.approx(200, rel=0.1)


@pytest.mark.parametrize(("urgent_could_use", "least", "most"), [(1e8, 0.05, 0.25), (1e6, 0.9, 1)])
def test_a_worker_yields_only_as_much_of_an_unrated_link_as_the_urgent_can_use(urgent_could_use, least, most):
    yielding, capacity, own, history = shares.Yielding(), 1e8, 1e8, []
    for _ in range(200):
        theirs = min(urgent_could_use, max(capacity - own, capacity / 2))
        own = min(yielding.rate(hungry(5, own), [hungry(8, theirs)]), capacity - min(urgent_could_use, capacity / 2))
        history.append(own / capacity)
    assert least <= sum(history[50:]) / 150 <= most
    assert yielding.rate(hungry(5), [hungry(5, 1e6)]) == math.inf


def test_a_transformation_has_one_share_however_many_processes_it_has():
    crowd = {bytes([number]): hungry(5)._replace(team="b") for number in range(8)}
    assert shares.rates(110, {b"u": hungry(6)._replace(team="u"), **crowd})[b"u"] == pytest.approx(100)
