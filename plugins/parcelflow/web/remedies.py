"""A remedy names commands, between backquotes. On a page, each of those is the button or link that does the same."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from parcelflow.service.project import HOUSEKEEPING
from parcelflow.web.access import Right


class Control(NamedTuple):
    label: str
    path: str
    right: Right = Right.READ  # on `dag_id`
    is_button: bool = False  # it acts at once. A link leads to a page, which asks first if it has to
    fields: Mapping[str, str] = {}
    dag_id: str = HOUSEKEEPING


def _button(label: str, path: str, right: Right = Right.EDIT, **fields: str) -> Control:
    return Control(label, path, right, True, fields)


def _asks(label: str, path: str) -> Control:
    return Control(label, path, Right.EDIT)


# By the command without its subject, which is a transformation or else a storage element.
_OF_TRANSFORMATIONS = {
    "run": _button("run of {}", "run", Right.TRIGGER),
    "run --check-again": _button("Check {} again", "days", Right.TRIGGER),
    "run --check-again --damaged": _button("Check the damaged files of {} again", "days", Right.TRIGGER, damaged="yes"),
    "resume": _button("Resume {}", "do/resume"),
    "flush": _button("Flush {}", "do/flush"),
    "extend": _button("Extend the deadlines of {}", "do/extend"),
    "retry": _button("Retry the action", "do/reset"),
    "retry --all": _button("Retry these", "do/retry"),
    "retry LFN": _button("Retry it in {}", "do/retry"),
    "skip --all": _asks("Skip these", "confirm/skip"),
    "skip LFN": _asks("Skip it in {}", "confirm/skip"),
    "force": _asks("Force the action", "confirm/force"),
    "drain": _asks("Drain {}", "confirm/drain"),
    "cancel": _asks("Cancel {}", "confirm/cancel"),
    "reassign --from": _asks("Reassign the work", "confirm/reassign"),
    "plan": Control("the plan of {}", "plan"),
    "approve --digest": _asks("Approve the changes", "confirm/approve"),
    "status": Control("the summary of {}", "summary"),
    "alarms": Control("the errors of {}", "summary"),
    "stage --under DIR --id ID": Control("Stage with {}", "staging"),
}
_OF_ELEMENTS = {
    "unban": _button("Unban {}", "do/unban"),
    "scan": _button("Scan {}", "order/scan"),
    "check --se": _button("Check {}", "order/check"),
    "lost LIST": _asks("Declare copies at {} lost", "confirm/lost"),
    "lost --all": _asks("Declare all at {} lost", "confirm/all_lost"),
}


class About(NamedTuple):
    """What the remedy stands beside."""

    name: str = ""  # of a transformation
    se: str = ""
    lfn: str = ""  # the file, or one of the files
    key: str = ""  # of the inputs' cause, if it is about them all


def pieces(remedy: str, about: About) -> Iterator[tuple[str, Control | None]]:
    """Yield the text between the backquotes and outside them in turn, and the control for each command."""
    for index, piece in enumerate(remedy.split("`")):
        yield piece, control(piece, about) if index % 2 else None


def control(command: str, about: About) -> Control | None:
    match command.split():
        case ["parcelflow", "why" | "history", "LFN"] | ["parcelflow", "resolve", *_]:
            return _to_copies(about)
        case ["parcelflow", "check", "--se", se]:
            return _of_element("check --se", se)
        case ["parcelflow", "reassign", name, "--from", se]:
            return _of_transformation("reassign --from", name, se=se)
        case ["parcelflow", "approve", name, "--digest", digest]:
            return _of_transformation("approve --digest", name, digest=digest)
        case ["parcelflow", verb, subject, *rest] if (key := " ".join((verb, *rest))) in _OF_ELEMENTS:
            return _of_element(key, subject)
        case ["parcelflow", verb, name, *rest] if (key := " ".join((verb, *rest))) in _OF_TRANSFORMATIONS:
            if "LFN" in rest and not about.lfn:
                return _of_transformation("status", name)
            chosen = {"lfn": about.lfn} if "LFN" in rest or ("--all" in rest and not about.key) else {"key": about.key}
            return _of_transformation(key, name, **(chosen if verb in ("retry", "skip") and rest else {}))
    return None


def _of_transformation(key: str, name: str, /, **fields: str) -> Control:
    found = _OF_TRANSFORMATIONS[key]
    label, path = found.label.format(name), f"/dags/{name}/{found.path}"
    return found._replace(label=label, path=path, fields={**found.fields, **fields}, dag_id=name)


def _of_element(key: str, se: str) -> Control:
    found = _OF_ELEMENTS[key]
    return found._replace(label=found.label.format(se), path=f"/storage/{se}/{found.path}")


def _to_copies(about: About) -> Control:
    """Return a link to where a file's copies can be compared, and one of them trusted."""
    if about.lfn and about.name:
        return Control("the file's page", f"/dags/{about.name}/file", fields={"lfn": about.lfn}, dag_id=about.name)
    if about.lfn:
        return Control("the file's page", "/file", fields={"lfn": about.lfn})
    return Control("the files' pages", "/data", fields={"at": about.se, "state": "conflicting"})
