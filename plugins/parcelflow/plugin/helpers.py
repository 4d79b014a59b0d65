"""The small tools that parcelflow's own plugins share. Any plugin may use them, but a release may change them."""

from parcelflow.contracts.feeder import Versioning, catalogued, delivered_again, earliest
from parcelflow.contracts.request import OWN_NAMES, Derivation, Product, check_migration, make, verify_replica
from parcelflow.contracts.settings import Moment, Plugin, TransformationName, expand, scope_of
from parcelflow.database.seen import Seen
from parcelflow.model import trust
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.checksums import Checksums, parse_checksum
from parcelflow.model.conditions import Conditions, is_older, parse_state
from parcelflow.model.descriptors import (
    DELIVERED_AGAIN,
    RELEASED_REQUEST,
    RESERVED_KEYS,
    REWRITTEN,
    ROUND,
    STAGED_BY,
    STAGING_REQUEST,
    VERSION_OF,
    Descriptor,
    Json,
    canonical,
    is_from_maintenance,
)
from parcelflow.model.elements import Access, link_between
from parcelflow.model.errors import ContentError
from parcelflow.model.files import Evidence, Omission, Reader, names_at
from parcelflow.model.lfn import (
    as_stored,
    is_shown,
    is_under,
    is_version,
    lfn_problem,
    quoted,
    scratch_directory,
    split_version,
)
from parcelflow.model.locations import MOST_MEMBERS, typed_name
from parcelflow.model.needs import at_sites_of, at_stake, distinct_ones, unmet
from parcelflow.model.reason_codes import Why
from parcelflow.model.records import MAX_PARCEL_FILES, Transformation
from parcelflow.model.settings import Count, Directory, Listed, Name, Percentage, Settings, Text, mistake, unknown
from parcelflow.model.statuses import CANCELLED, INPUT_MOVES, SUCCEEDED, FeederStatus, Status
from parcelflow.model.tags import Condition, all_hold
from parcelflow.model.tape import awaits_migration, goes_into_bundle, needs_recall
from parcelflow.model.units import counted, parse_size, show_duration, show_size
from parcelflow.replicas.inspection import Inspection

__all__ = [
    "BATCH",
    "CANCELLED",
    "DELIVERED_AGAIN",
    "INPUT_MOVES",
    "MAX_PARCEL_FILES",
    "MOST_MEMBERS",
    "OWN_NAMES",
    "RELEASED_REQUEST",
    "RESERVED_KEYS",
    "REWRITTEN",
    "ROUND",
    "STAGED_BY",
    "STAGING_REQUEST",
    "SUCCEEDED",
    "VERSION_OF",
    "Access",
    "Checksums",
    "Condition",
    "Conditions",
    "ContentError",
    "Count",
    "Derivation",
    "Descriptor",
    "Directory",
    "Evidence",
    "FeederStatus",
    "Inspection",
    "Json",
    "Listed",
    "Moment",
    "Name",
    "Omission",
    "Percentage",
    "Plugin",
    "Product",
    "Reader",
    "Seen",
    "Settings",
    "Status",
    "Text",
    "Transformation",
    "TransformationName",
    "Versioning",
    "Why",
    "all_hold",
    "as_stored",
    "at_sites_of",
    "at_stake",
    "awaits_migration",
    "batched",
    "canonical",
    "catalogued",
    "check_migration",
    "counted",
    "delivered_again",
    "distinct_ones",
    "earliest",
    "expand",
    "goes_into_bundle",
    "is_from_maintenance",
    "is_older",
    "is_shown",
    "is_under",
    "is_version",
    "lfn_problem",
    "link_between",
    "make",
    "mistake",
    "names_at",
    "needs_recall",
    "parse_checksum",
    "parse_size",
    "parse_state",
    "quoted",
    "scope_of",
    "scratch_directory",
    "show_duration",
    "show_size",
    "split_version",
    "trust",
    "typed_name",
    "unknown",
    "unmet",
    "verify_replica",
]  # fmt: skip
