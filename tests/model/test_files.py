"""What a sighting does to a file, and what its copies may then be used for. No storage is needed."""

from datetime import UTC, datetime, timedelta

import pytest

from parcelflow.model import trust
from parcelflow.model.checksums import Checksums
from parcelflow.model.elements import Element
from parcelflow.model.files import (
    Evidence,
    File,
    Permissions,
    Place,
    ReadFailure,
    Replica,
    ReplicaState,
    Sighting,
    Stat,
)

NOW = datetime(2026, 6, 1, tzinfo=UTC)
LATELY, LONG_AGO, WRITTEN = NOW - timedelta(hours=1), NOW - timedelta(days=400), NOW - timedelta(days=500)
RIGHT, WRONG, SAME_ADLER32 = Checksums(1, "right"), Checksums(2, "wrong"), Checksums(1, "wrong")
UNREAD = Checksums()
AS_IT_WAS, NEW_ETAG, REWRITTEN = Stat(10, WRITTEN, "10:a"), Stat(10, WRITTEN, "10:b"), Stat(10, LATELY, "10:c")
TOUCHED = NEW_ETAG._replace(changed=LATELY)
SHORTER, LONGER, APPENDED = Stat(5, WRITTEN, "5:d"), Stat(15, WRITTEN, "15:e"), Stat(15, LATELY, "15:f")


def copy(words, **fields):
    """Make a copy from words such as "Good verified tape old found"."""
    state, evidence, *rest = words.split()
    place = next((Place(word) for word in rest if word in list(Place)), None)
    stamp, checked = (None, None) if evidence == "listed" else ("10:a", LONG_AGO if "old" in rest else LATELY)
    found = "found" in rest
    return Replica(ReplicaState(state), LONG_AGO, WRITTEN, stamp, Evidence(evidence), checked, place, found, **fields)


def file(checksums=RIGHT, **copies):
    return File("/f", 10, None, WRITTEN, {se: copy(words) for se, words in copies.items()}).with_checksums(checksums)


def words(entry, se="A"):
    return f"{entry.replicas[se].state} {entry.replicas[se].evidence}" if se in entry.replicas else None


@pytest.mark.parametrize(
    ("before", "stat", "read", "after"),
    [
        ("Good listed", AS_IT_WAS, UNREAD, "Good seen"),
        ("Good listed", AS_IT_WAS, RIGHT, "Good verified"),
        ("Good listed", AS_IT_WAS, WRONG, "Conflicting seen"),
        ("Good listed", None, UNREAD, "Lost listed"),
        ("Good seen", AS_IT_WAS, WRONG, "Conflicting seen"),
        ("Good verified", AS_IT_WAS, UNREAD, "Good verified"),
        ("Good verified", TOUCHED, UNREAD, "Good touched"),
        ("Good verified", REWRITTEN, UNREAD, "Good rewritten"),
        ("Good rewritten", AS_IT_WAS, UNREAD, "Good rewritten"),
        ("Good rewritten", AS_IT_WAS, WRONG, "Conflicting seen"),
        ("Good verified", REWRITTEN, RIGHT, "Good verified"),
        ("Good verified", REWRITTEN, WRONG, "Conflicting seen"),
        ("Good verified", REWRITTEN, SAME_ADLER32, "Conflicting seen"),
        ("Good verified", APPENDED, UNREAD, "Conflicting seen"),
        ("Good verified", LONGER, UNREAD, "Conflicting seen"),
        ("Good verified", AS_IT_WAS, WRONG, "Corrupt failed"),
        ("Good verified", AS_IT_WAS, SAME_ADLER32, "Corrupt failed"),
        ("Good verified", SHORTER, UNREAD, "Corrupt failed"),
        ("Good verified", NEW_ETAG, UNREAD, "Good rewritten"),
        ("Good verified", NEW_ETAG, WRONG, "Conflicting seen"),
        ("Corrupt failed", LONGER, UNREAD, "Conflicting seen"),
        ("Good touched", TOUCHED, WRONG, "Corrupt failed"),
        ("Good failed", AS_IT_WAS, UNREAD, "Good failed"),
        ("Good failed", AS_IT_WAS, RIGHT, "Good verified"),
        ("Good verified disk+tape", TOUCHED, WRONG, "Unreadable failed"),
        ("Unreadable failed disk+tape", AS_IT_WAS, WRONG, "Unreadable failed"),
        ("Unreadable failed disk+tape", TOUCHED, WRONG, "Corrupt failed"),
        ("Unreadable failed", AS_IT_WAS, UNREAD, "Unreadable failed"),
        ("Unreadable failed", AS_IT_WAS, RIGHT, "Good verified"),
        ("Corrupt failed", TOUCHED, UNREAD, "Corrupt failed"),
        ("Corrupt failed", TOUCHED, RIGHT, "Good verified"),
        ("Corrupt failed", REWRITTEN, WRONG, "Conflicting seen"),
        ("Corrupt rejected", AS_IT_WAS, WRONG, "Corrupt rejected"),
        ("Corrupt rejected", APPENDED, UNREAD, "Conflicting seen"),
        ("Conflicting seen", TOUCHED, WRONG, "Conflicting seen"),
        ("Conflicting seen", REWRITTEN, RIGHT, "Good verified"),
        ("Conflicting seen", None, UNREAD, None),
        ("Lost verified", TOUCHED, UNREAD, "Good touched"),
        ("Lost verified", REWRITTEN, UNREAD, "Good rewritten"),
        ("Lost verified", REWRITTEN, WRONG, "Conflicting seen"),
        ("Lost verified lost", AS_IT_WAS, UNREAD, "Lost verified"),
        ("Removing verified", None, UNREAD, "Removing verified"),
        ("Removing verified", REWRITTEN, WRONG, "Removing verified"),
    ],
)
def test_what_a_sighting_does_to_a_copy(before, stat, read, after):
    entry = file(A=before, B="Good verified").after(Sighting("/f", "A", stat, *read), NOW)
    assert (words(entry), words(entry, "B"), entry.size, entry.checksums) == (after, "Good verified", 10, RIGHT)


@pytest.mark.parametrize(
    ("before", "failure", "after"),
    [
        ("Good verified", ReadFailure.PASSING, "Good failed"),
        ("Good verified", ReadFailure.LASTING, "Unreadable failed"),
        ("Good seen", ReadFailure.PASSING, "Good seen"),
        ("Good seen", ReadFailure.LASTING, "Unreadable seen"),
        ("Conflicting seen", ReadFailure.LASTING, "Conflicting seen"),
    ],
)
def test_a_failed_read_takes_the_evidence_away(before, failure, after):
    assert words(file(A=before).after(Sighting("/f", "A", None, failure=failure), NOW)) == after


@pytest.mark.parametrize(
    ("copies", "stat", "after", "size"),
    [
        ({"A": "Good seen"}, REWRITTEN, "Good seen", 10),
        ({"A": "Good seen"}, APPENDED, "Good seen", 15),
        ({"A": "Good seen"}, SHORTER, "Corrupt seen", 10),
        ({"A": "Good seen", "B": "Good seen"}, APPENDED, "Conflicting seen", 10),
        ({"B": "Good seen"}, APPENDED, "Conflicting seen", 10),
    ],
)
def test_a_file_that_nobody_has_read_is_what_it_is_now(copies, stat, after, size):
    entry = file(UNREAD, **copies).after(Sighting("/f", "A", stat), NOW)
    assert (words(entry), entry.size) == (after, size)


@pytest.mark.parametrize(("reader", "other"), [("Good verified", "Good verified"), ("Good seen", "Good seen")])
def test_a_first_sha256_is_believed_of_the_other_copies_only_if_a_verified_one_gave_it(reader, other):
    entry = file(Checksums(1), A=reader, B="Good verified").after(Sighting("/f", "A", AS_IT_WAS, *RIGHT), NOW)
    assert (entry.checksums, words(entry, "B")) == (RIGHT, other)


def test_a_sighting_of_a_copy_that_has_changed_since_or_has_another_name_is_ignored():
    entry = file(A="Good verified")
    assert entry.after(Sighting("/f", "A", None, listed=copy("Good listed")), NOW) == entry
    moved = entry.with_replica("A", copy("Good verified", location="/elsewhere"))
    assert (moved.after(Sighting("/f", "A", None), NOW), moved.name_at("A")) == (moved, "/elsewhere")
    assert words(moved.after(Sighting("/f", "A", None, location="/elsewhere"), NOW)) == "Lost verified"


@pytest.mark.parametrize(
    ("entry", "meets", "to_compare"),
    [
        (file(A="Good verified old"), True, []),
        (file(A="Good listed"), False, ["A"]),
        (file(A="Good listed tape"), False, ["A"]),
        (file(A="Good seen"), False, ["A"]),
        (file(A="Good seen tape"), True, []),
        (file(A="Good rewritten tape"), False, ["A"]),
        (file(A="Good verified tape", B="Good verified").as_listed(Checksums(md5="listed")), True, ["B"]),
        (file(A="Good touched"), False, ["A"]),
        (file(A="Good failed"), False, ["A"]),
        (file(UNREAD, A="Good seen"), True, []),
        (file(UNREAD, A="Good seen found", B="Good seen"), False, ["B", "A"]),
        (file(A="Good verified found", B="Good seen"), True, ["B"]),
        (file(A="Good verified", B="Good seen"), True, []),
        (file(A="Good verified").as_listed(Checksums(md5="listed")), False, ["A"]),
        (file(A="Good verified").as_listed(RIGHT), True, []),
    ],
)
def test_which_copy_meets_a_goal(entry, meets, to_compare):
    assert (trust.meets_goal(entry, "A"), trust.uncompared(entry, ["A"])) == (meets, to_compare)


@pytest.mark.parametrize("state", [state for state in ReplicaState if state is not ReplicaState.GOOD])
def test_a_copy_that_is_not_good_is_good_for_nothing(state):
    entry = file(A=f"{state} verified")
    assert (trust.meets_goal(entry, "A"), trust.may_be_served(entry, "A", AS_IT_WAS)) == (False, False)


@pytest.mark.parametrize(
    ("going", "staying", "to_read"),
    [
        ("verified", {"A": "verified"}, []),
        ("verified old", {"A": "verified"}, []),
        ("touched", {"A": "verified"}, ["GOING"]),
        ("seen", {"A": "seen"}, ["GOING", "A"]),
        ("seen tape", {"A": "verified"}, ["GOING"]),
        ("touched tape", {"A": "verified"}, []),
        ("verified", {"A": "verified old"}, ["A"]),
        ("verified", {"A": "failed"}, ["A"]),
        ("verified", {"A": "verified old", "B": "verified"}, []),
        ("verified", {"A": "touched", "B": "verified"}, ["A"]),
        ("verified", {"TAPE": "verified old disk+tape", "A": "verified old"}, ["A"]),
        ("verified", {"TAPE": "verified old tape"}, []),
        ("verified", {"TAPE": "touched old tape"}, []),
        ("verified", {"TAPE": "seen tape"}, ["TAPE"]),
        ("verified", {"TAPE": "failed tape"}, ["TAPE"]),
        ("verified", {"TAPE": "seen tape", "A": "verified"}, []),
        ("verified", {"TAPE": "verified tape", "A": "verified old"}, ["A"]),
    ],
)
def test_what_has_to_be_read_before_a_twin_is_freed(going, staying, to_read):
    entry = file(GOING=f"Good {going}", **{se: f"Good {evidence}" for se, evidence in staying.items()})
    elements = {se: Element.model_construct(tape=se == "TAPE") for se in entry.replicas}
    assert trust.unproven(entry, ["GOING"], list(staying), elements, NOW) == to_read


def test_evidence_from_the_future_proves_nothing():
    replica, earlier = copy("Good verified"), LATELY - timedelta(seconds=1)
    assert [trust.is_recent(replica, Element(), now) for now in (NOW, earlier)] == [True, False]
    assert [trust.needs_look(replica, LONG_AGO, now) for now in (NOW, earlier)] == [False, True]
    assert trust.needs_look(replica, NOW, NOW)


@pytest.mark.parametrize(
    ("entry", "stat", "is_served"),
    [
        (file(A="Good verified old"), AS_IT_WAS, True),
        (file(A="Good verified"), TOUCHED, False),
        (file(A="Good failed"), AS_IT_WAS, False),
        (file(A="Good listed"), AS_IT_WAS, False),
        (file(UNREAD, A="Good seen"), REWRITTEN, True),
        (file(UNREAD, A="Good seen", B="Good seen"), REWRITTEN, False),
    ],
)
def test_which_copy_is_served_without_being_read_first(entry, stat, is_served):
    assert trust.may_be_served(entry.after(Sighting("/f", "A", stat), NOW), "A", stat) == is_served


@pytest.mark.parametrize(
    ("replica", "stat", "is_replaced"),
    [
        ("Corrupt failed", TOUCHED, True),
        ("Corrupt rejected", AS_IT_WAS, True),
        ("Corrupt failed", REWRITTEN, False),
        ("Corrupt failed", LONGER, False),
        ("Unreadable failed", AS_IT_WAS, True),
        ("Unreadable seen", AS_IT_WAS, False),
        ("Conflicting seen", AS_IT_WAS, False),
    ],
)
def test_only_a_copy_that_nobody_has_written_to_is_replaced(replica, stat, is_replaced):
    assert trust.may_be_replaced(copy(replica), stat) == is_replaced


@pytest.mark.parametrize(("mode", "safe"), [(0o644, 0o644), (0o640, 0o600), (0o775, 0o755), (0o604, 0o600)])
def test_nobody_gains_a_right_under_another_group(mode, safe):
    assert Permissions(mode).mode_under_another_group == safe


PRIVATE, OPEN = Permissions(0o600, 1, 1), Permissions(0o644, 1, 1)


@pytest.mark.parametrize(
    ("replica", "stat", "kept"),
    [
        ("Good verified found", AS_IT_WAS, PRIVATE),
        ("Good verified found", AS_IT_WAS._replace(permissions=OPEN), PRIVATE),
        ("Good verified found", TOUCHED._replace(permissions=OPEN), OPEN),
        ("Good verified", TOUCHED._replace(permissions=OPEN), PRIVATE),
    ],
)
def test_only_a_change_to_the_original_changes_the_file_s_permissions(replica, stat, kept):
    entry = file(A=replica)._replace(permissions=PRIVATE).after(Sighting("/f", "A", stat, *RIGHT), NOW)
    assert entry.permissions == kept


def test_a_copy_follows_its_source_into_another_group():
    assert Permissions(0o640, 1, 1).within(Permissions(0o660, 1, 2)) == (0o640, 1, 2)
