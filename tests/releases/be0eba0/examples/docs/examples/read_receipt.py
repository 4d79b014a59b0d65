"""Add up an exported receipt, with nothing but the protobuf package: `python read_receipt.py FILE`."""

import collections
import json
import sys

from google.protobuf import descriptor_pb2, message_factory, proto

totals = collections.defaultdict(lambda: [0, 0, 0, 0])
with open(sys.argv[1], "rb") as file:
    schema = proto.parse_length_prefixed(descriptor_pb2.FileDescriptorSet, file)
    Record = message_factory.GetMessages(schema.file)["parcelflow.receipt.v1.Record"]
    while record := proto.parse_length_prefixed(Record, file):
        for group in (group for parcel in record.processing.parcels for group in parcel.files):
            for change in group.changes:
                totals[change.se][0 if change.added else 2] += len(group.lfns)
                totals[change.se][1 if change.added else 3] += sum(group.sizes)
print(json.dumps(totals))  # files and bytes added, then freed
