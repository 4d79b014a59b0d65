"""Every reason that parcelflow gives, and the only place where a code becomes a sentence.

A code has a cause, a remedy and perhaps a detail. The fields of the cause are shared by all the inputs that are counted
together, and only the detail and the remedy may be about one file. Codes and the names of their fields are stored, so
never rename one. The sentences may be changed freely.
"""

import json
import re
from datetime import datetime, timedelta
from enum import Enum, unique
from functools import lru_cache
from string import Formatter
from typing import Any

from parcelflow.model.clock import show_time
from parcelflow.model.reasons import MARK, Reason, parse
from parcelflow.model.units import counted, show_duration, show_size

_LONGEST_FIELD = 1000

_RENAME = "rename the file, or correct the list and skip this input"
_RESOLVE = "choose the right copy with `parcelflow resolve LIST --trust SE`"
_REASSIGN = "`parcelflow reassign NAME --from {se}`"
_RETIRE = "declare {se} again or, if it is gone for good, retire it with `parcelflow lost {se} --all`"
_NEW_DISK = "if its disk is new or gone for good, run `parcelflow lost {se} --all`"
_NEVER = "remove {name} from `wait_for` and retry, or skip this input"
_AGAIN = "it is tried again by itself; see whether {se} is up and has room"
_PUT_RIGHT = "put that right at {se}"
_UNWANTED = "no transformation misses them; put them back, or else `parcelflow lost {se} LIST`"
_UNPAUSE = "unpause the DAG in Airflow"
_CHECK_AGAIN = "`parcelflow run NAME --check-again`"


@unique
class Why(Enum):
    """Call a member with its fields to get a `Reason`."""

    # Names and lists
    RELATIVE_LFN = "an LFN must start with /", _RENAME
    UNPRINTABLE_LFN = "an LFN must be UTF-8 text without control characters", _RENAME
    LONG_LFN = "an LFN may have {limit:,} bytes at most", _RENAME
    INDIRECT_LFN = "an LFN may not have an empty, . or .. part", _RENAME
    RESERVED_LFN = "names that start with {prefix} are reserved", _RENAME
    LFN_TOO_LONG_FOR_DIRAC = "DIRAC takes LFNs of {lfn:,} and file names of {name:,} characters at most", _RENAME
    BAD_LINE = "{problem}", "{problem:remedy}", "{path}:{line}"
    LINE_WITHOUT_LFN = "the line has no LFN", "correct the list"
    LINE_WITHOUT_PREFIX = "the line does not start with `strip_prefix`", "correct the list, or `strip_prefix`"
    LINE_TOO_WIDE = "the line has more cells than there are columns", "put a cell that holds the separator in quotes"
    MIXED_SCOPES = "the list mixes Rucio scopes", "make one list for each scope"
    MIXED_BUCKETS = "the inventory mixes buckets", "make one list for each bucket"
    NOT_ADLER32 = "the checksum is not an adler32", "correct it, or rename the column"
    NOT_A_DIGEST = "the {kind} is not {digits} hexadecimal digits", "correct it, or rename the column"
    UNCHECKED_DIGEST = "this backend can check only a list's adler32", "add that column, or take the others out"
    OTHER_CHECKSUM = "the list's checksum is not the catalogue's", "see `parcelflow why LFN`, and correct the list"

    # Feeding
    NO_MATCH = "the LFN does not match the pattern for {key!r}", "correct `feeder.descriptor`", "{pattern}"
    LONG_DESCRIPTOR = "a descriptor may have {limit:,} bytes at most", "feed the file with a shorter one"
    REWRITTEN = "the file at {se} was rewritten after it was processed", _RESOLVE
    UNREAD_FOLDER = "the folder {name} at {se} was not scanned: {problem}", "make it readable, or `exclude` all in it"
    FUTURE_DATE = "{lfn} is dated {date:time}, so it is not fed before then", "correct its date at {se} with `touch`"
    NOTHING_FOUND = (
        "the scan finds no file under {name} at {se}",
        "mount it, or correct the feeder; if nothing is meant to be there, `parcelflow drain NAME`",
    )
    NO_FOLDER = "there is no folder {name} at {se} to watch", "put it back, or correct `under`"
    NO_MARKER = "{name} at {se} has no marker, so it is not fed", "write the marker if it is complete, or `exclude` it"
    AFTER_MARKER = "{lfn} at {se} was modified after its marker", "it is fed after a new marker, or a quiet day"
    STILL_OPEN = "{lfn} at {se} is open for writing", "it is fed once its writer has closed it"
    LINKS_LEFT = "symbolic links at {se} are not fed", "set `tree: true`, or `exclude` them", "{names}"
    OTHER_TYPE = (
        "at {se} it is a {found} now, and the catalogue has a {known} of that name",
        "rename it there, or `exclude` it",
    )
    TOO_YOUNG = "files at {se} have just changed", "they are fed after `min_age`", "{count:#file}"
    RETRIED = "it was retried, and is to be checked again", "the next run does that"
    NOW_EXCLUDED = "the feeder's `include` or `exclude` now leaves it out", "edit those keys if it is wanted"
    NO_LONGER_OFFERED = "the feeder refused it, and no longer offers it", "put it back, corrected", "{error}"
    SKIPPED = "skipped", "nothing: that is for good", "by {author}"

    # Storage elements
    UNDECLARED = "{se} is not in the installation file, so its copies do not count", _RETIRE
    BANNED = "{se} is banned", "`parcelflow unban {se}`, or " + _REASSIGN, "by {author}"
    UNBANNED = "{se} was banned, and is open again", "the next run goes on"
    CLOSED = "{se} is closed ({access}: false)", "open it in the installation file"
    NO_URL = "{se} has no url in the installation file", "give it one"
    NO_ROOT = "the root directory of {se} is missing", "mount {root}, or create it if it is new; " + _NEW_DISK
    NO_MOUNT = (
        "nothing is mounted at {path}, where {se} has a mount",
        "mount it; if that folder is meant to be no mount, create the empty file {marker} in it",
    )
    NO_ID = "{se} has no {file} in its root", "mount it, or write {id} in that file if it was deleted; " + _NEW_DISK
    OTHER_ID = "{se} is not the storage that it was", "mount the right disk, or correct its url; " + _NEW_DISK
    OTHER_PREFIX = (
        "the lfn_prefix of {se} was {before}, and its copies are not where the new one puts them",
        "put it back, or change the url to match; to start afresh, "
        "`parcelflow lost {se} --all` and `parcelflow scan {se}`",
    )
    COPIES_ABSENT = "{se} does not hold the copies that the catalogue lists there", "mount it; " + _NEW_DISK
    ONE_PLACE = (
        "{se} and {other} are one place",
        "if it is a copy of {other}, delete {file} at {se}; if it was renamed, "
        "`parcelflow lost {other} --all` and `parcelflow scan {se}`",
    )
    LOST_COPIES = "{se} is missing {count:#copy}", _UNWANTED
    CORRUPT_COPIES = "{se} has {count:#corrupt copy}", _UNWANTED
    UNREADABLE_COPIES = "{se} has {count:#unreadable copy}", "see to the disk; " + _UNWANTED
    CONFLICTING_COPIES = "{se} has {count:#conflicting copy}", _RESOLVE
    NO_ANSWER = "{se} did not answer within {seconds:g}s", _AGAIN
    STORAGE_FAILED = "cannot {action} {se}: {error}", _AGAIN, "{message}"
    STORAGE_REFUSED = "cannot {action} {se}: {error}", _PUT_RIGHT, "{message}"
    UNUSABLE_CHARACTER = "the server of {se} may mistake a name that has {characters:or} in it", "rename the file"
    NAME_BEYOND_DOOR = (
        "the HTTP door of {se} would mistake a name that has %, a space at its end or a character outside ASCII",
        "rename the file, or use the server's root:// address",
    )
    CLUSTER_OVER_HTTP = "over HTTP, {se} would list only one of its data servers", "use its root:// address"
    PARTIAL_LISTING = "a data server of {se} does not answer, so its listings are incomplete", _AGAIN
    BEING_WRITTEN = "the file is still being written at {se}", "it goes on by itself once its writer has closed it"
    CREDENTIALS = "the credentials for {se} cannot be used: {problem}", "renew or correct those of its connection"
    UNTRUSTED_REDIRECT = (
        "{se} redirects to {host}, which asks for credentials",
        "if that host may have them, name it in the extra `redirect_hosts` of the connection",
    )
    HOST_KEY = (
        "the host key of {se} is unknown or has changed",
        "check the key of {host}, and put it in ~/.ssh/known_hosts or the file that the extra `known_hosts` names",
    )
    UNSUPPORTED_PROTOCOL = "{se} has a {protocol}:// url, which is not supported", "{instead}"
    VERSIONED = (
        "the bucket of {se} keeps old versions, so a removal frees no space",
        "give it a lifecycle rule that expires noncurrent versions",
    )
    NO_SERVER_CHECKSUM = "the server of {se} gives no adler32", "turn its checksums on"
    CHECKSUMS_DIFFER = (
        "the copy has another checksum than the original",
        "see both servers",
        "{found:08x}, not {expected:08x}",
    )
    STREAMED_INSTEAD = (
        "third-party copy from {source} to {target} failed, so files went through the worker: {error}",
        "put that right, or take `third_party` off one of them",
    )
    NOTHING_TO_LEND = (
        "no other server can fetch from {se}: its connection has no token to lend, and it issues no macaroons",
        "give the connection a token, or take `third_party` off it",
    )
    OUTSIDE_PREFIX = "the LFN is outside the lfn_prefix of {se}", "choose another storage element"
    TOO_DEEP = "it lies deeper than the {limit:,} bytes of an LFN allow", "move it up"
    NOT_A_FILE = "a link or directory has this name at {se}", _PUT_RIGHT
    LINKED_DIRECTORY = "a directory on the way is a symbolic link at {se}", _PUT_RIGHT, "{path}"

    # Packing
    NOT_PACKED = "not packed yet", "the next run of {name} packs it", "{last}"
    NOT_ACTIVE = "{name} is {status}", "`parcelflow resume {name}`", "{note}"
    UNDECIDED = "the packer has not decided on it", "it is offered to the packer again in every cycle"
    CLAIMED = "{holder} has the file in a parcel", "it goes on when that parcel ends"
    MARKER_LAST = "it is a marker, and goes after the files that it vouches for", "it goes on when they are finished"
    GROWING = (
        "the file has changed, so it is perhaps still being written",
        "it goes on after `min_age`, or after a quiet day where a marker had vouched for it",
    )
    UNCATALOGUED = "the catalogue does not know the file", "unless it is misspelt, scan the storage element that has it"
    NO_COPY = "the file has no copy at any storage element of the installation", "restore it, or declare its SE"
    NO_COPY_LEFT = (
        "no copy of the file is left; it is missing from {ses}",
        "get it back from elsewhere, and put it there",
    )
    NO_GROUP = "its descriptor has no {key!r} to group by", "correct `group_by` or the feeder"
    SHORT_PARCEL = (
        "its parcel is not full yet",
        "it goes with more files, after `parcel.max_wait`, or on `parcelflow flush NAME`",
    )
    GRACE = "its grace of {seconds:duration} is not over", "it goes on by itself after that"
    NO_COPY_YET = "it has no copy at {ses:or} yet", "it goes on when there is one"
    NO_COPY_TO_READ = "it has no copy at {ses:or} to be read from", "correct `from`"
    NO_COPY_BESIDE = "`same_site_as` needs a copy at {ses:or} first", "it goes on when there is one"
    NONE_AT_SITE = "too few destinations of the goal {goal} are at the right site", "add one, or an `overflow`"
    NO_DESTINATION = "no destination of {goal} can take it ({causes:;})", "open one, give it a share, or make room"
    NOT_CHOSEN_YET = "{name} has not chosen for the group yet", "run {name}", "{group}"
    NEVER_CHOSEN = "{name} is {status}, and has no choice for the group", "pick another way, and retry", "{group}"
    TOO_LARGE = (
        "the file could never fit at {se}",
        "raise `{key}` in the transformation's YAML file; the next run then takes it on",
        "it has {size:size}, and {key} allows {limit:size}",
    )
    TOO_LARGE_FOR_SE = (
        TOO_LARGE[0],
        "raise `storage.{se}.{key}` in installation.yaml to {needed} or more; the next run then takes it on",
        "it has {size:size}, and {key} leaves room for {limit:size}",
    )
    TOO_LARGE_FOR_DISK = (
        TOO_LARGE[0],
        "lower `storage.{se}.min_free` in installation.yaml, enlarge the disk, or choose another destination",
        "it has {size:size}, and the whole disk has room for {limit:size}",
    )
    FULL = "{se} is full", "free space there, lower its `min_free`, or " + _REASSIGN
    FULL_BY_CAPACITY = (
        "{se} has reached its `capacity`",
        "raise `storage.{se}.capacity` in installation.yaml to {needed} or more, or " + _REASSIGN,
    )
    QUOTA = "limits.total is reached at {se}", "raise it, or " + _REASSIGN
    IN_FLIGHT = "{key} is reached at {se}", "they will be packed when the parcels now going to {se} have landed"
    ROOM_IN_FLIGHT = "the parcels that they waited for have landed", "the next run packs them"
    REMOVAL_LIMIT = "limits.remove_at_most is reached", "if more should go, raise it and `parcelflow resume NAME`"
    KEEP = "freeing it would not leave {copies:#copy}", "make another good copy, or loosen `keep`"
    KEEP_IN = "freeing it would not leave {copies:#copy} in {ses}", "make another good copy there, or loosen `keep`"
    HELD = "the staging request {request} holds the copy at {se}", "release the request, or let it expire"
    RELIES_ON_BANNED = "it relies on a copy at {se}, which is banned", "`parcelflow unban {se}`"
    STILL_LISTED = "the catalogue lists a copy at {se} that is not there", "if it is lost, `parcelflow lost {se} LIST`"
    LIFETIME = "a goal keeps its copy at {se} for {seconds:duration}", "it is freed by itself after that"
    NOT_APPROVED = (
        "it is due to be destroyed, and nobody has approved that",
        "see `parcelflow plan NAME`, which prints the command that approves",
    )
    LIST_BEING_FED = "the list is still being fed", "the next run goes on"
    NOT_CONFIRMED = "the inputs are not the confirmed list", "cancel, and start again", "{problem}"
    NOT_AS_CONFIRMED = (
        "the file was rewritten after its name was fed, or another copy has been found since",
        "skip it, or list it for another `destroy`",
    )
    TOUCHED_UNREAD = (
        "the file at {se} has been touched since it was listed, and there is no checksum to compare it with",
        "if it is still the file to destroy, `parcelflow scan {se}`",
    )
    DERIVED_FROM_DERIVED = "it is itself under {under}", "keep the feeder out of there with `exclude`"
    DERIVED_UNNAMED = "its derived file cannot be named: {problem}", "choose a shorter `under`"
    DERIVED_STALE = "its file in {sink} was made from an earlier version", "destroy that file, and retry", "{lfn}"
    DERIVED_NAME_TAKEN = (
        "a file that this query did not make has its name in {sink}",
        "destroy that file, or change `under`",
        "{lfn}",
    )

    # Waiting for other transformations
    NOT_PROCESSED_YET = "{name} has not processed it yet", "`parcelflow run {name}`, unless it is paused"
    NOT_MARKED_YET = "{name} has not processed it yet", "`parcelflow mark {name} LIST`, or a MarkOperator, says it has"
    NOT_STAGED_YET = "{name} has not finished with the file", "run {name}"
    OTHER_QUARANTINED = "{name} has the file in quarantine", "`parcelflow retry {name} LFN`"
    OTHER_CANCELLED = "{name} was cancelled, and will never process the file", _NEVER
    OTHER_SKIPPED = "{name} skipped the file, and will never process it", _NEVER
    OTHER_ARCHIVED = "{name} is archived, and no longer knows what it processed", _NEVER
    OTHER_NEVER_FED = "{name} has stopped feeding, and never had the file", _NEVER
    AFTER = "waiting for {name} to complete", "run {name}"
    AFTER_CANCELLED = (
        "{name} was cancelled and will never complete",
        "take it out of `after` and `parcelflow resume NAME`, or else `parcelflow cancel NAME`",
    )
    UNATTENDED = "nobody is working on the parcel of {name} that it waits for", "`parcelflow run {name}`"

    # Copying and removing
    MISSING = "the file is missing from {se}", "restore it there, or `parcelflow lost {se} LIST`"
    CHANGED = "the file at {se} is corrupt or was rewritten", "restore it, move it away, or " + _RESOLVE
    OTHER_SIZE = CHANGED[0], CHANGED[1], "it has {found:,} bytes, not {expected:,}"
    OTHER_BYTES = CHANGED[0], CHANGED[1], "its adler32 is {found:08x}, not {expected:08x}"
    UNREADABLE = "the copy at {se} cannot be read", "check the disk and retry, or `parcelflow lost {se} LIST`"
    CACHE_DIFFERS = (
        "the disk cache of {se} has other bytes than the file, though its tape may be right",
        "have the site evict the file from the cache, and retry",
    )
    CONFLICT = "its copies differ, and only a person can say which is right", _RESOLVE + ", or move one away"
    TRUSTS_OFFLINE = "the copy at {se} is only on tape; have the site recall it, and try again", "ask the site"
    TRUSTS_CORRUPT = (
        "the copy at {se} is known to be corrupt, since its bytes changed though nobody wrote to it; "
        "trust another copy or, if this one is the best that is left, add --even-if-corrupt",
        "see `parcelflow why LFN`",
    )
    NAME_TAKEN = "a different file has this name at {se}", "move it away, since it is never overwritten"
    APPEARED = "a file appeared at {se} during the copy", "the next attempt takes it on, if it is the same"
    CHANGING = "the file changed while it was being read or removed at {se}", "see what is writing to it"
    NOT_AS_PACKED = "the file does not have the size or checksum that it was packed with", "it is packed again"
    NOT_STORED = "{se} did not store what was written", _AGAIN, "{size:,} of {expected:,} bytes, adler32 {found:08x}"
    NO_SOURCE = "no copy can be read", "restore one"
    LAST_COPY = "the copy at {se} is the last good one", "make another copy first"
    SURVIVOR_ABSENT = "the removal relies on a copy at {se} that is not there", "it is packed again"
    ONE_FILE = "the copies at {ses} are names for one file", "replace the link with a real copy"
    MAYBE_ONE_FILE = (
        "the copies at {ses} have one date, and may be names for one file",
        "allow writing at one of them, so that this can be tried",
    )
    LEFT_HIDDEN = (
        "a removal at {se} has hidden this copy, and was cut short; unless the next run puts it back, "
        "take {prefix} and the id after it off its name",
        "see the folder",
    )
    LEASE_LOST = "the worker stalled, and may have lost its lease", "another worker goes on with it"
    NOT_REGISTERED = "{error}", "the next attempt takes the copy on; see whether the database is up"
    NO_TEMPORARY_SPACE = "the worker cannot use its temporary directory: {error}", "make room in TMPDIR"
    UNSUITABLE = "{problem}", "correct the query, or skip this input", "{message}"
    DERIVED_DIFFERS = "the file made now differs from its other copies", "restore it from {se} with `place`", "{lfn}"

    # Tape
    MIGRATING = (
        "its copy at {se} is not on tape yet",
        "it goes on at the first run after the tape system has written it",
    )
    RECALLING = "it is being recalled from tape at {se}", "it goes on at the first run after it has come online"
    BESIDE_RECALL = "another file of its parcel is only on tape", "it is packed again without that one"
    RECALL_FAILED = (
        "{se} has failed to recall it {times} times",
        "ask the site; if its tape cannot be read, have the site delete the file, and " + _CHECK_AGAIN,
        "{message}",
    )
    OFFLINE = "the copy at {se} is only on tape, so it is not opened", "stage the file first"
    LOST_ON_TAPE = "the tape system of {se} has lost the file", _CHECK_AGAIN + " restores it from another copy"
    NO_PLACE = "the tape system of {se} cannot say where the file is", "it is asked again by itself; ask the site"
    UNPROVEN_ON_TAPE = (
        "the file at {se} is only on tape, so it cannot be shown to be the right one",
        "have it recalled or deleted, and retry; after `parcelflow scan {se}`, `place` recalls it by itself",
    )
    TAPE_DOWN = "the tape system of {se} cannot be asked: {error}", "it is asked again by itself; see whether it is up"
    TAPE_ERRORS = (
        "the tape system of {se} gives an error for files that wait for it",
        "ask the site; it is asked again at each poll",
        "{count:#file}, such as {lfn}: {message}",
    )
    TAPE_STUCK = (
        "files have waited for {kind} at {se} for more than {seconds:duration}",
        "ask the site, or raise `stuck_after`",
        "the first of {count:,} since {since:time}",
    )
    TAPE_ON_TRUST = (
        "{se} is taken on trust: a copy there counts at once, though it may not be on tape yet",
        "give its `tape` key a driver, such as {{via: xrootd}}",
    )

    # Bundles
    BUNDLE_FILLING = (
        "waiting for more files to fill a bundle for {se}",
        "a short bundle goes after `max_wait`; `parcelflow flush NAME` sends it now",
    )
    GROUP_BUNDLE_FILLING = (
        "waiting for more files of {group} to fill a bundle for {se}",
        "a short bundle goes after `max_wait`; `parcelflow flush NAME` sends it now",
    )
    STILL_IN_BUNDLE = (
        "destroyed files are still in bundles at {se}, which have to be rewritten",
        "that is done as soon as their other members can be read; if one is only on tape, stage {lfn}. "
        "After a `scan --from`, also run `parcelflow scan {se}`",
        "{count:#bundle}, such as {bundle}",
    )
    NO_BUNDLE = "{name} at {se} is not one of our bundles", "move it out of that folder", "{problem}"

    # Versions
    NEW_VERSION = "it has changed at {se}, and is to become a new version", "that happens once it is finished"
    UNSETTLED = (
        "{lfn} at {se} keeps changing, so no version of it can be taken",
        "lower `min_age`, have its writer rotate it, or `exclude` it",
    )
    VERSION_HELD = (
        "the staging request {request} holds an old version under this name at {se}",
        "release the request, or let it expire",
    )
    MASS_CHANGE = (
        "more than {limit:#file} at {se} have changed within a day, so no old version expires",
        "if that was meant, run `parcelflow approve NAME --digest {digest}`; if not, restore with `get --as-of`",
    )
    OLD_VERSION_EDITED = (
        "somebody has written to the old version at {se}",
        "move that file away or, with {version} in the list, run `parcelflow resolve LIST --trust SE`",
    )
    NEWEST_UNSAFE = (
        "an old version stays until its newest version meets its goals",
        "see `parcelflow why LFN` of the file",
    )

    # Fetching
    NO_VERSION_THEN = "no version of that moment is kept", "`parcelflow history LFN` lists those that are"
    NOT_FOR_A_BAG = "a bag's manifest cannot hold a line break, %0A or %0D in a name", "fetch it without --bag"
    ONLY_ON_TAPE = "it is only on tape, at {se}", "stage it first: `parcelflow stage {name} --under DIR --id ID`"
    NO_READABLE_COPY = "it has no good copy that may be read", "see `parcelflow why LFN`"
    NAME_IN_CATALOGUE = (
        "the catalogue has that name for a different file",
        "choose another, since nothing is overwritten",
    )
    BAD_COPY_IN_THE_WAY = "its copy at {se} is damaged or missing", "put it at another storage element, and check again"
    LINK_NOT_PUT = "it is a symbolic link", "name its target instead, or feed the folder with `tree: true`"
    DIFFERENT_FILE_HERE = "a different file has its name in {se}", "move that away, since it is never overwritten"

    # Standing policies
    LAST_COPY_FIRST = "it is down to its last copy, and is repaired first", "the next run packs it, as its limits allow"
    BEING_REPAIRED = (
        "its goals no longer hold for {count:#file}: {example}",
        "the next `parcelflow run {name}` repairs them, unless they are in quarantine",
    )
    NOT_REPAIRED = (
        "the repair of {count:#file} is overdue",
        "see `parcelflow status {name}` for what it waits for, and whether it is being run",
        "{example}",
    )
    NO_GOOD_COPY = (
        "no good copy is left of {count:#file}",
        "put one back from elsewhere, or see `parcelflow why LFN` and trust a damaged copy; nothing touches those",
        "such as {lfn}",
    )
    MASS_LOSS = (
        "{se} seems to have lost more than its heal_at_most of {limit:,} files, so they are not repaired",
        "if a server is only away, bring it back; if they are gone, `parcelflow check --se {se}` "
        "and `parcelflow lost {se} LIST`",
    )
    POLICY_NEEDS = (
        "the policy {name} needs the copy at {se}",
        "it goes on once that has another copy where {name} wants one; or change the goals of {name}, or drain it",
    )
    GOALS_CHANGED = "its definition or its sites have changed since its files were judged", "the next run judges them"
    COPIES_UNSEEN = "{se} is down, so its copies there cannot be relied on", "{reason:remedy}"
    MISSED_BY_REVIEW = (
        "the full comparison has found unmet goals that had gone unnoticed, which is a bug in parcelflow",
        "report it with its log; the files are repaired as usual, and this ends with the next clean comparison",
        "{count:#file}, such as {lfn}",
    )
    STAGED_COPY_LOST = "{lfn} has lost its staged copy at {se}", "the next run stages it again"
    ABOVE_MARK = (
        "{se} cannot be brought down to {mark:g}%, since all that may be freed has been",
        "release staging requests, delete files that are not ours, or raise the marks",
        "{excess:size} more would have to go",
    )
    BELOW_MARK = "{se} is not full enough for it to be freed", "it goes in its turn, once {se} is {above:g}% full"
    NO_TOTAL = "{se} does not say how full it is", "give it a `capacity`"
    KEEP_SITES = "freeing it would not leave copies at {copies:#site}", "make a copy at another site, or loosen `keep`"
    SCRUB_TOO_SLOW = (
        "at its rate, scrubbing {se} takes longer than its period",
        "raise `scrub.rate` or `scrub.every`",
        "it needs {rate:size}/s",
    )
    SCRUB_STALLED = (
        "the scrub of {se} has taken more than twice its period",
        "see whether parcelflow_housekeeping runs, and whether `scrub.rate` is enough",
    )
    SCRUB_NOT_RUN = (
        "the scrub of {se} does not run",
        "see that parcelflow_housekeeping is unpaused and has a worker for it, or have cron scrub it",
        "not since {since:time}",
    )
    SCRUB_UNREADABLE = "the scrub cannot read some copies at {se}", "check the disk and the files' permissions", "{lfn}"

    # Parcels
    IN_QUEUED_PARCEL = "in parcel {id} (Unassigned)", "the next run of {name} submits it", "{notes:;}"
    IN_PARCEL = "in parcel {id} ({state})", "wait for the backend, or reassign its work", "{notes:;}"
    JUST_SETTLED = "its parcel has just settled", "ask again"
    ALARM = "{kind} alarm, {times:#time} since {since:time}: {reason}", "{reason:remedy}"
    DEADLINE = "its deadline is {at:time}", "`parcelflow extend NAME` gives it more time"
    PARTLY_DONE = "", "the next run packs the rest", "its last parcel did as much as could be done"
    FAILED_BEFORE = "", "the next run packs it again", "the last attempt failed: {failure}"
    REFUSED = "the backend refused the request", "correct the packer or the backend, and retry", "{message}"
    UNREACHABLE = "{message}", "it is tried again by itself; see whether the backend is up"
    BACKEND_SAYS = "{message}", "see the request at the backend, or reassign its work"
    REQUEST_LOST = "the backend lost the request {times} times", "see the backend's log"
    FORGOTTEN = "the backend no longer has the request; its outcome was worked out from the catalogue", "see its log"
    NO_OUTCOME = "the backend ended the request without saying what became of any file", "see the backend's log"
    OVERDUE = "its request outlived the deadline", "allow a longer `deadline`", "{alarm}"
    REQUEST_FAILED = "DIRAC failed the request", "see the request in DIRAC", "request {number}"
    OPERATION_FAILED = "{type} failed in DIRAC: {message}", "put the file or its entry right", "request {number}"

    # Transformations
    PAUSED = "an operator paused it", "`parcelflow resume {name}`"
    DAG_PAUSED = "its DAG is paused in Airflow, so no file is fed or moved", _UNPAUSE
    DAG_PAUSED_WITH_WORK = "its DAG is paused in Airflow, and work on {count:#file} is waiting", _UNPAUSE
    REQUEST_NOT_FED = "a staging request has not been taken on yet", "the next run does that"
    MOSTLY_FAILING = (
        "{failures:,} of the latest {files:,} files failed",
        "see `parcelflow alarms NAME`, and then `parcelflow resume NAME`",
    )
    BROKEN_DEFINITION = "{error}", "correct or restore its YAML file, or `parcelflow cancel {name}`"
    BROKEN_AFTERWARDS = "{error}", "correct its YAML file, or delete that"
    HOUSEKEEPING_FAILED = "its task keep_house has failed", "see the log of that task"
    UNUSABLE_NOTIFIER = "{error}", "correct it, or nobody is told of its problems"
    STEP_FAILED = "{step} failed: {error}", "put that right, and the next run tries again"
    WAITS = "{what} waits: {reason}", "{reason:remedy}"
    ROUND_WAITS = "checking again waits: {name} is {status}", "it goes on once {name} is resumed or starts"
    PARCELS_STOPPING = "waiting for {count:#parcel} to stop", "a run, or housekeeping, goes on with it"
    DELETING_ROWS = "deleting its rows", "a run, or housekeeping, goes on with it"
    ACTION = "{action}: {message}", "{message:remedy}; then `parcelflow retry NAME`, or else `parcelflow force NAME`"
    CHECKING = "checking", "the next run goes on"
    NEVER_FED = "{lfn} was never fed", _CHECK_AGAIN + " feeds it, and any others"
    TOO_FEW_COPIES = "{lfn} has {have} of {wanted} wanted at {ses}", _CHECK_AGAIN + " restores it"
    TOO_FEW_SITES = "{lfn} is at {have} of the {wanted} sites wanted among {ses}", _CHECK_AGAIN + " restores it"
    GOAL_BROKEN = "{problem}", _CHECK_AGAIN + " restores what is missing"
    CLEANED = "it was cancelled, and its records were deleted; no data file was touched", "its log has the totals"
    GOALS_UNCHECKED = "{lfn} has lost a copy, and cannot be checked: {error}", "correct the packer"
    GOALS_BROKEN = (
        "its goals no longer hold for {count:#file}: {example}",
        "`parcelflow run NAME --check-again --damaged` restores them",
    )
    LOSS_UNREVIEWED = "one of its files has lost a copy", "the next run checks its goals"
    REQUESTS_HOLD = "waiting for the release of {requests}", "release them, or let them expire"
    DEPENDANTS = "waiting for {names} to complete or be cancelled", "run or cancel them"

    def __call__(self, **fields: object) -> Reason:
        stored = {name: _storable(value) for name, value in fields.items()}
        shared = {name: stored.pop(name) for _, name, _, _ in _SENTENCES.parse(self.value[0]) if name in stored}
        return _render(MARK + json.dumps([self.name, shared, stored], sort_keys=True))

    @staticmethod
    def from_code(coded: str) -> Reason:
        """Return the reason whose `coded` this is."""
        return _render(coded)

    @staticmethod
    def from_field(value: dict[str, str]) -> Reason:
        """Return the reason that another one has as a field."""
        return load(value["reason"])


def dump(reason: Reason) -> str:
    """Return the text under which a reason is stored. Its `ses` are not part of it."""
    return reason.coded or (MARK + json.dumps(["", {}, {"text": _storable(reason[:3])}]) if any(reason[:3]) else "")


def load(stored: str) -> Reason:
    """Turn stored text into a reason. Text that is no code, as earlier releases stored, becomes the cause."""
    try:
        return _render(stored) if stored.startswith(MARK) else Reason(stored)
    except (ValueError, KeyError, TypeError):
        return Reason(stored)


def how_to_restore(transformation: str) -> str:
    return with_name(Why.GOALS_BROKEN.value[1], transformation)


def with_name(remedy: str, transformation: str) -> str:
    """Put the transformation's name into the commands of a remedy."""
    return re.sub(r"(`parcelflow \w+ )NAME\b", lambda match: match[1] + transformation, remedy)


def banned_in(reason: Reason) -> set[str]:
    """Return the storage elements whose bans this reason names, itself or in the reasons that it quotes."""
    if reason.code in (Why.BANNED.name, Why.RELIES_ON_BANNED.name):
        return {reason.fields["se"]}
    values = (one for value in reason.fields.values() for one in (value if isinstance(value, list) else [value]))
    return {se for value in values if isinstance(value, dict) for se in banned_in(Why.from_field(value))}


@lru_cache(maxsize=4096)
def _render(stored: str) -> Reason:
    code, shared, own = parse(stored)
    if not code:
        return Reason(*own["text"])
    cause, remedy, detail, *_ = (_SENTENCES.format(text, **shared, **own) for text in (*Why[code].value, ""))
    return Reason(cause, detail, remedy, coded=stored)


def _storable(value: Any) -> Any:
    if isinstance(value, Reason):
        return {"reason": dump(value)}
    if isinstance(value, list | tuple):
        return [*map(_storable, value)]
    return value if isinstance(value, int | float) else str(value)[:_LONGEST_FIELD]


class _Sentences(Formatter):
    """Adds the formats `size`, `time`, `duration` and `#noun`. A list takes `or` or `;`, and a reason `remedy`."""

    def format_field(self, value: Any, spec: str) -> str:
        if isinstance(value, list):
            return {"or": " or ", ";": "; ", "": ", "}[spec].join(self.format_field(item, "") for item in value)
        if isinstance(value, dict):
            return Why.from_field(value).remedy if spec == "remedy" else str(Why.from_field(value))
        match spec:
            case "remedy":
                return "put that right"
            case "size":
                return show_size(value)
            case "time":
                return show_time(datetime.fromisoformat(value))
            case "duration":
                return show_duration(timedelta(seconds=value))
        return counted(value, spec[1:]) if spec.startswith("#") else format(value, spec)


_SENTENCES = _Sentences()
