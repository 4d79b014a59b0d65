"""One file's way through all transformations. Only the chunks that name it are read."""

from datetime import datetime

from parcelflow.database import receipts, transformations
from parcelflow.database.receipts import Part
from parcelflow.database.tx import Tx
from parcelflow.receipts import receipt_pb2 as pb
from parcelflow.receipts.reading import FileRecord, ParcelRecord, file_record, parcel_record
from parcelflow.receipts.writing import FOUND


class Event(ParcelRecord, FileRecord):
    transformation: str | None
    derived: list[str]


def history(tx: Tx, lfn: str) -> list[Event]:
    """Return the file's events, oldest first. A loss, whether it was declared or found, has no transformation."""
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


def account(event: Event) -> list[tuple[datetime, str]]:
    """Say in words what happened to the file."""
    made = f"made from {event['source']} at" if event["source"] else "copied to"
    gone = "removed from" if event["transformation"] else "unregistered at"
    gone = f"{event['outcome'].lower()} at" if event["outcome"].startswith(FOUND) else gone
    changes = [(change["at"], f"{made if change['added'] else gone} {change['se']}") for change in event["changes"]]
    notes = [f"the source of {lfn}" for lfn in event["derived"]]
    if event["result"] == "partial":
        notes.append("the rest of its work had to wait")
    elif event["result"] != "done":
        notes.append(": ".join(filter(None, (event["result"], event["error"]))))
    return changes + [(event["settled"], note) for note in notes] or [(event["settled"], "found as wanted")]
