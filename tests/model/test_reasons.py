"""Every reason code makes a sentence with a remedy, and is stored as a code."""

import re
from datetime import UTC, datetime
from string import Formatter

import pytest
import typer

from parcelflow.cli.commands import app
from parcelflow.model.reason_codes import Why, dump, load
from parcelflow.model.reasons import Reason

LISTS = {"or": "A or B", ";": "A; B"}


def sample(name, spec):
    """A value for a field, and how a sentence should show it."""
    if spec in LISTS:
        return ["A", "B"], LISTS[spec]
    if spec.startswith("#"):
        return 1234, "1,234 "
    return {
        "": (f"<{name}>", f"<{name}>"),
        ",": (1234, "1,234"),
        "g": (2.5, "2.5"),
        "08x": (255, "000000ff"),
        "size": (2_000_000, "2.0 MB"),
        "duration": (7200, "2h"),
        "time": (datetime(2026, 3, 1, tzinfo=UTC), "2026-03-01"),
        "remedy": (Reason("the inner cause", remedy="the inner remedy"), "the inner remedy"),
    }[spec]


@pytest.mark.parametrize("why", Why, ids=lambda why: why.name)
def test_a_code_names_its_fields_and_a_remedy(why):
    # Where a field is used twice, the use with a format says what kind of value it is.
    uses = sorted((name, spec) for text in why.value for _, name, spec, _ in Formatter().parse(text) if name)
    samples = {name: sample(name, spec) for name, spec in uses}
    reason = why(**{name: value for name, (value, _) in samples.items()})

    assert str(reason)
    assert reason.remedy
    for _, shown in samples.values():
        assert shown in f"{reason}; {reason.remedy}"
    assert (reason.code, load(dump(reason))) == (why.name, reason)


def test_reasons_that_differ_only_in_their_detail_are_counted_together():
    small, large = (Why.TOO_LARGE(se="A", key="limits.total", size=size, limit=1) for size in (2, 3))
    assert small.key == large.key != Why.TOO_LARGE(se="B", key="limits.total", size=2, limit=1).key


@pytest.mark.parametrize("text", ["the tape robot is asleep", "@home", '@["NO_SUCH_CODE", {}, {}]', "{se}"])
def test_free_text_stays_as_it_is(text):
    assert load(text).cause == text
    assert load(dump(Reason(text, "a detail", "a remedy"))) == Reason(text, "a detail", "a remedy")


def test_each_command_in_a_remedy_is_one_that_exists():
    commands = typer.main.get_command(app).commands
    for command in {one for why in Why for one in re.findall("`parcelflow (.*?)`", why.value[1])}:
        verb, *rest = command.split()
        options = {option for parameter in commands[verb].params for option in parameter.opts}
        assert {word for word in rest if word.startswith("--")} <= options, command
