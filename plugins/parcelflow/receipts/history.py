"""One file's way through all transformations. Only the chunks that name it are read."""

from datetime import datetime

from parcelflow.database import receipts, transformations
from parcelflow.database.receipts import Part
from parcelflow.database.tx import Tx
from parcelflow.model.clock import Id
from parcelflow.model.lfn import is_scratch
from parcelflow.receipts import receipt_pb2 as pb
from parcelflow.receipts.reading import FileRecord, ParcelRecord, file_record, parcel_record
from parcelflow.receipts.writing import FOUND, PUT


class Event(ParcelRecord, FileRecord):
    transformation: str | None
    derived: list[str]


def history(tx: Tx, lfn: str) -> list[Event]:
    """Return the file's events, oldest first. A loss or a `put` has no transformation."""
    names, events = {other.id: other.name for other in transformations.every(tx)}, list[Event]()
    for tid, number in sorted(receipts.chunks_naming(tx, lfn)):
        chunk = pb.Processing.FromString(receipts.get(tx, tid, Part.PROCESSING, number))
        for parcel in chunk.parcels:
            derived = [
                made
                for group in parcel.files
                for made, source in zip(group.lfns, group.sources, strict=False)
                if source == lfn
            ]
            events += [
                Event(transformation=names.get(tid), derived=derived, **parcel_record(chunk, parcel), **file)
                for group in parcel.files
                for file in ([file_record(group, list(group.lfns).index(lfn))] if lfn in group.lfns else [])
            ]
    return sorted(events, key=lambda event: event["settled"])


def copies_added(tx: Tx, tid: Id, number: int) -> list[tuple[str, int, str]]:
    """Return the LFN, size and storage element of each lasting copy that one chunk records."""
    chunk = pb.Processing.FromString(receipts.get(tx, tid, Part.PROCESSING, number))
    return [
        (lfn, size, change.se)
        for parcel in chunk.parcels
        for group in parcel.files
        for change in group.changes
        for lfn, size in zip(group.lfns, group.sizes, strict=True)
        if change.added and not is_scratch(lfn)
    ]


def account(event: Event) -> list[tuple[datetime, str]]:
    """Say in words what happened to the file."""
    made = (
        f"made from {event['source']} at" if event["source"] else "put at" if event["outcome"] == PUT else "copied to"
    )
    gone = "removed from" if event["transformation"] else "unregistered at"
    gone = f"{event['outcome'].lower()} at" if event["outcome"].startswith(FOUND) else gone
    changes = [(change["at"], f"{made if change['added'] else gone} {change['se']}") for change in event["changes"]]
    notes = [f"the source of {lfn}" for lfn in event["derived"]]
    if event["result"] == "partial":
        notes.append("the rest of its work had to wait")
    elif event["result"] != "done":
        notes.append(": ".join(filter(None, (event["result"], event["error"]))))
    return changes + [(event["settled"], note) for note in notes] or [(event["settled"], "found as wanted")]
