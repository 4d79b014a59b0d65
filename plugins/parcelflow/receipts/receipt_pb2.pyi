from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Record(_message.Message):
    __slots__ = ("definition", "processing", "summary")
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    PROCESSING_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    definition: Definition
    processing: Processing
    summary: Summary
    def __init__(self, definition: _Optional[_Union[Definition, _Mapping]] = ..., processing: _Optional[_Union[Processing, _Mapping]] = ..., summary: _Optional[_Union[Summary, _Mapping]] = ...) -> None: ...

class Definition(_message.Message):
    __slots__ = ("transformation", "hash", "json", "plugins", "adopted_ms", "upstream")
    class PluginsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TRANSFORMATION_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    PLUGINS_FIELD_NUMBER: _ClassVar[int]
    ADOPTED_MS_FIELD_NUMBER: _ClassVar[int]
    UPSTREAM_FIELD_NUMBER: _ClassVar[int]
    transformation: str
    hash: str
    json: str
    plugins: _containers.ScalarMap[str, str]
    adopted_ms: int
    upstream: _containers.RepeatedCompositeFieldContainer[Definition]
    def __init__(self, transformation: _Optional[str] = ..., hash: _Optional[str] = ..., json: _Optional[str] = ..., plugins: _Optional[_Mapping[str, str]] = ..., adopted_ms: _Optional[int] = ..., upstream: _Optional[_Iterable[_Union[Definition, _Mapping]]] = ...) -> None: ...

class Processing(_message.Message):
    __slots__ = ("settled_ms", "settled_by", "parcels")
    SETTLED_MS_FIELD_NUMBER: _ClassVar[int]
    SETTLED_BY_FIELD_NUMBER: _ClassVar[int]
    PARCELS_FIELD_NUMBER: _ClassVar[int]
    settled_ms: int
    settled_by: str
    parcels: _containers.RepeatedCompositeFieldContainer[Parcel]
    def __init__(self, settled_ms: _Optional[int] = ..., settled_by: _Optional[str] = ..., parcels: _Optional[_Iterable[_Union[Parcel, _Mapping]]] = ...) -> None: ...

class Parcel(_message.Message):
    __slots__ = ("id", "definition", "packed_by", "outcome", "request_id", "packed_ms", "submitted_ms", "ended_ms", "files")
    ID_FIELD_NUMBER: _ClassVar[int]
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    PACKED_BY_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    PACKED_MS_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_MS_FIELD_NUMBER: _ClassVar[int]
    ENDED_MS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    definition: str
    packed_by: str
    outcome: str
    request_id: int
    packed_ms: int
    submitted_ms: int
    ended_ms: int
    files: _containers.RepeatedCompositeFieldContainer[Files]
    def __init__(self, id: _Optional[bytes] = ..., definition: _Optional[str] = ..., packed_by: _Optional[str] = ..., outcome: _Optional[str] = ..., request_id: _Optional[int] = ..., packed_ms: _Optional[int] = ..., submitted_ms: _Optional[int] = ..., ended_ms: _Optional[int] = ..., files: _Optional[_Iterable[_Union[Files, _Mapping]]] = ...) -> None: ...

class Files(_message.Message):
    __slots__ = ("lfns", "sizes", "checksums", "sources", "changes", "left", "left_unknown", "result", "error", "from_round")
    LFNS_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    CHECKSUMS_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    LEFT_UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    FROM_ROUND_FIELD_NUMBER: _ClassVar[int]
    lfns: _containers.RepeatedScalarFieldContainer[str]
    sizes: _containers.RepeatedScalarFieldContainer[int]
    checksums: _containers.RepeatedScalarFieldContainer[int]
    sources: _containers.RepeatedScalarFieldContainer[str]
    changes: _containers.RepeatedCompositeFieldContainer[Change]
    left: _containers.RepeatedScalarFieldContainer[str]
    left_unknown: bool
    result: str
    error: str
    from_round: bool
    def __init__(self, lfns: _Optional[_Iterable[str]] = ..., sizes: _Optional[_Iterable[int]] = ..., checksums: _Optional[_Iterable[int]] = ..., sources: _Optional[_Iterable[str]] = ..., changes: _Optional[_Iterable[_Union[Change, _Mapping]]] = ..., left: _Optional[_Iterable[str]] = ..., left_unknown: bool = ..., result: _Optional[str] = ..., error: _Optional[str] = ..., from_round: bool = ...) -> None: ...

class Change(_message.Message):
    __slots__ = ("se", "added", "at_ms")
    SE_FIELD_NUMBER: _ClassVar[int]
    ADDED_FIELD_NUMBER: _ClassVar[int]
    AT_MS_FIELD_NUMBER: _ClassVar[int]
    se: str
    added: bool
    at_ms: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, se: _Optional[str] = ..., added: bool = ..., at_ms: _Optional[_Iterable[int]] = ...) -> None: ...

class Summary(_message.Message):
    __slots__ = ("transformation", "status", "definitions", "chunks", "inputs", "parcels", "storage", "steps", "destinations")
    class InputsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class ParcelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class StorageEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Totals
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Totals, _Mapping]] = ...) -> None: ...
    class StepsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Distribution
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Distribution, _Mapping]] = ...) -> None: ...
    class DestinationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Distribution
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Distribution, _Mapping]] = ...) -> None: ...
    TRANSFORMATION_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    DEFINITIONS_FIELD_NUMBER: _ClassVar[int]
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    PARCELS_FIELD_NUMBER: _ClassVar[int]
    STORAGE_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    DESTINATIONS_FIELD_NUMBER: _ClassVar[int]
    transformation: str
    status: str
    definitions: int
    chunks: int
    inputs: _containers.ScalarMap[str, int]
    parcels: _containers.ScalarMap[str, int]
    storage: _containers.MessageMap[str, Totals]
    steps: _containers.MessageMap[str, Distribution]
    destinations: _containers.MessageMap[str, Distribution]
    def __init__(self, transformation: _Optional[str] = ..., status: _Optional[str] = ..., definitions: _Optional[int] = ..., chunks: _Optional[int] = ..., inputs: _Optional[_Mapping[str, int]] = ..., parcels: _Optional[_Mapping[str, int]] = ..., storage: _Optional[_Mapping[str, Totals]] = ..., steps: _Optional[_Mapping[str, Distribution]] = ..., destinations: _Optional[_Mapping[str, Distribution]] = ...) -> None: ...

class Totals(_message.Message):
    __slots__ = ("files_added", "bytes_added", "files_freed", "bytes_freed")
    FILES_ADDED_FIELD_NUMBER: _ClassVar[int]
    BYTES_ADDED_FIELD_NUMBER: _ClassVar[int]
    FILES_FREED_FIELD_NUMBER: _ClassVar[int]
    BYTES_FREED_FIELD_NUMBER: _ClassVar[int]
    files_added: int
    bytes_added: int
    files_freed: int
    bytes_freed: int
    def __init__(self, files_added: _Optional[int] = ..., bytes_added: _Optional[int] = ..., files_freed: _Optional[int] = ..., bytes_freed: _Optional[int] = ...) -> None: ...

class Distribution(_message.Message):
    __slots__ = ("counts", "total_ms", "max_ms")
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_MS_FIELD_NUMBER: _ClassVar[int]
    MAX_MS_FIELD_NUMBER: _ClassVar[int]
    counts: _containers.RepeatedScalarFieldContainer[int]
    total_ms: int
    max_ms: int
    def __init__(self, counts: _Optional[_Iterable[int]] = ..., total_ms: _Optional[int] = ..., max_ms: _Optional[int] = ...) -> None: ...
