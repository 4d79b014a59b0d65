"""A whole receipt: summarised, parcel by parcel, or as a file."""

import io
import json
from collections.abc import Iterator
from datetime import datetime
from typing import TypedDict

from google.protobuf import descriptor_pb2, proto
from google.protobuf.message import Message

from parcelflow.database import counters, receipts
from parcelflow.database.connection import Database
from parcelflow.database.receipts import Part
from parcelflow.model.checksums import show_checksum
from parcelflow.model.clock import show_id
from parcelflow.model.descriptors import Json
from parcelflow.model.records import Delta, Transformation
from parcelflow.receipts import receipt_pb2 as pb
from parcelflow.receipts import timing, versions
from parcelflow.receipts.timing import from_ms
from parcelflow.receipts.writing import summary_of


class ParcelRecord(TypedDict):
    parcel: str
    definition: str
    outcome: str
    request_id: int | None
    packed_by: str
    settled_by: str
    packed: datetime | None
    submitted: datetime | None
    settled: datetime


class FileRecord(TypedDict):
    lfn: str
    size: int
    checksum: str | None
    source: str | None
    result: str
    error: str
    changes: list[dict[str, Json]]
    left: list[str] | None


class Summary(TypedDict):
    name: str
    status: str
    definitions: list[dict[str, Json]]
    inputs: dict[str, int]
    parcels: dict[str, int]
    storage: list[dict[str, Json]]
    steps: dict[str, dict[str, Json]]
    destinations: dict[str, dict[str, Json]]


class Receipt:
    """As far as it went when it was opened. Chunks are read one at a time."""

    def __init__(self, db: Database, transformation: Transformation) -> None:
        self._db, self._tid = db, transformation.id
        counts = db.read(counters.census, self._tid).inputs_by_status  # first: the summary takes over from these
        self.summary = db.read(summary_of, self._tid)
        self.summary.transformation, self.summary.status = transformation.name, transformation.status
        self.summary.inputs.update({} if self.summary.inputs else counts)
        self.definitions = db.read(versions.every, self._tid)

    def summarise(self) -> Summary:
        summary = self.summary
        return {
            "name": summary.transformation,
            "status": summary.status,
            "definitions": [_definition(version) for version in self.definitions],
            "inputs": dict(sorted(summary.inputs.items())),
            "parcels": dict(sorted(summary.parcels.items())),
            "storage": [
                {"se": se, **{field: getattr(totals, field) for field in Delta._fields}}
                for se, totals in sorted(summary.storage.items())
            ],
            "steps": {step: timing.describe(summary.steps[step]) for step in timing.STEPS if step in summary.steps},
            "destinations": {se: timing.describe(seen) for se, seen in sorted(summary.destinations.items())},
        }

    def parcels(self) -> Iterator[dict[str, Json]]:
        for chunk in self._chunks():
            for parcel in chunk.parcels:
                files = [file_record(group, index) for group in parcel.files for index in range(len(group.lfns))]
                yield {**parcel_record(chunk, parcel), "files": files}

    def export(self) -> Iterator[bytes]:
        """Yield the bytes of the file that receipt.proto describes."""
        schema = descriptor_pb2.FileDescriptorSet()
        pb.DESCRIPTOR.CopyToProto(schema.file.add())
        yield _framed(schema)
        yield from (_framed(pb.Record(definition=version)) for version in self.definitions)
        yield from (_framed(pb.Record(processing=chunk)) for chunk in self._chunks())
        yield _framed(pb.Record(summary=self.summary))

    def _chunks(self) -> Iterator[pb.Processing]:
        for number in range(1, self.summary.chunks + 1):
            yield pb.Processing.FromString(self._db.read(receipts.get, self._tid, Part.PROCESSING, number))


def parcel_record(chunk: pb.Processing, parcel: pb.Parcel) -> ParcelRecord:
    return {
        "parcel": show_id(parcel.id),
        "definition": parcel.definition,
        "outcome": parcel.outcome,
        "request_id": parcel.request_id or None,
        "packed_by": parcel.packed_by,
        "settled_by": chunk.settled_by,
        "packed": from_ms(parcel.packed_ms) if parcel.packed_ms else None,
        "submitted": from_ms(parcel.submitted_ms) if parcel.submitted_ms else None,
        "settled": from_ms(chunk.settled_ms),
    }


def file_record(group: pb.Files, index: int) -> FileRecord:
    checksum = group.checksums[index]
    return {
        "lfn": group.lfns[index],
        "size": group.sizes[index],
        "checksum": None if checksum < 0 else show_checksum(checksum),
        "source": group.sources[index] if group.sources else None,
        "result": group.result,
        "error": group.error,
        "changes": [{"se": c.se, "added": c.added, "at": from_ms(c.at_ms[index])} for c in group.changes],
        "left": None if group.left_unknown else sorted(group.left),
    }


def _definition(version: pb.Definition) -> dict[str, Json]:
    return {
        "hash": version.hash,
        "adopted": from_ms(version.adopted_ms),
        "plugins": dict(sorted(version.plugins.items())),
        "upstream": [{"name": other.transformation, "hash": other.hash or None} for other in version.upstream],
        "definition": json.loads(version.json),
    }


def _framed(message: Message) -> bytes:
    buffer = io.BytesIO()
    proto.serialize_length_prefixed(message, buffer)
    return buffer.getvalue()
