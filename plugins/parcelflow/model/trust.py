"""What a copy may be used for. It is believed as far as its evidence goes, and only this module says how far that is.

Each answer is about the entry as it is just after a look at the copies in question, with that look recorded.
"""

from collections.abc import Collection, Mapping
from datetime import datetime

from parcelflow.model.elements import Element
from parcelflow.model.files import Evidence, File, Replica, ReplicaState, Stat

_IN_DOUBT = (Evidence.FAILED, Evidence.REWRITTEN)


def needs_look(replica: Replica, fed: datetime, now: datetime) -> bool:
    """Say whether a look at the copy is still owed to an input that was fed at that time, before it meets a goal."""
    return replica.evidence is Evidence.LISTED or not (replica.checked and fed <= replica.checked <= now)


def needs_reading(file: File, se: str) -> bool:
    """Say whether there is something that the copy has not been compared with: a checksum, or another copy."""
    replica = file.replicas[se]
    if file.unconfirmed or replica.state is not ReplicaState.GOOD:
        return True
    if replica.evidence is None or replica.verified or (replica.is_offline and replica.evidence is Evidence.TOUCHED):
        return False
    return bool(file.checksums) or len(file.good) > 1


def meets_goal(file: File, se: str) -> bool:
    """Say whether the copy meets a goal.

    One that is offline cannot be compared, and counts though it is unproven, unless somebody has written to it.
    """
    if se not in standing(file):
        return False
    return file.replicas[se].is_offline or not needs_reading(file, se)


def standing(file: File) -> list[str]:
    """Return the copies that keep a goal true once it has been met. A dump's word, or a rewritten copy, does not.

    One that is about to become a new version does, since its file's goals are then met afresh.
    """
    return [se for se, replica in file.replicas.items() if _stands(replica)]


def _stands(replica: Replica) -> bool:
    if replica.state is not ReplicaState.GOOD:
        return replica.state is ReplicaState.CHANGED
    return replica.evidence is not Evidence.LISTED and (replica.evidence is not Evidence.REWRITTEN or replica.versioned)


def uncompared(file: File, goal_copies: Collection[str]) -> list[str]:
    """Return the copies to compare, in that order, before those at `goal_copies`, which exist, meet their goals.

    A copy that we did not make may have given the file its checksums itself. So it takes the others along that have
    never been compared. And if only offline copies are to meet the goals, another has to confirm a list's checksums.
    """
    ses = [se for se in goal_copies if not meets_goal(file, se)]
    others = [se for se in file.good if se not in goal_copies and not meets_goal(file, se)]
    if file.unconfirmed and not ses:
        return others[:1]
    if ses or any(file.replicas[se].found for se in goal_copies):
        ses = [*(se for se in others if not file.replicas[se].was_verified), *ses]
    return _oldest_first(file, ses)


def _oldest_first(file: File, ses: list[str]) -> list[str]:
    """The first copy that is read gives the file its checksums, so it must not be one that has come later."""
    return ses if file.checksums else sorted(ses, key=lambda se: file.replicas[se].registered or file.created)


def is_recent(replica: Replica, element: Element, now: datetime) -> bool:
    """Say whether the copy was read within its element's `trust_for`. A date in the future proves nothing."""
    return replica.verified and replica.checked is not None and now - element.trust_for <= replica.checked <= now


def unproven(
    file: File, going: Collection[str], staying: Collection[str], elements: Mapping[str, Element], now: datetime
) -> list[str]:
    """Return the copies that have to be read before those at `going` may be freed. If there are none, they may.

    Whatever goes must be the file, or it might be the only copy of something else. Of what stays, each copy that can
    be read must be the file, and one must have been read lately. If all are offline, one must have been the file while
    it was online.
    """
    replicas = file.replicas
    online = [se for se in staying if not replicas[se].is_offline]
    found = [
        se for se in going if not (replicas[se].was_verified if replicas[se].is_offline else replicas[se].verified)
    ]
    found += [se for se in staying if se in online and not replicas[se].verified]
    found += [se for se in staying if se not in online and replicas[se].evidence in _IN_DOUBT]
    if found:
        return _oldest_first(file, found)
    if file.unconfirmed:
        return [min((*going, *staying), key=lambda se: (replicas[se].is_offline, elements[se].tape))]
    if online:
        is_fresh = any(is_recent(replicas[se], elements[se], now) for se in online)
        return [] if is_fresh else [min(online, key=lambda se: elements[se].tape)]
    return [] if any(replicas[se].was_verified for se in staying) else [min(staying)]


def may_be_served(file: File, se: str, stat: Stat) -> bool:
    """Say whether the copy, which looks like `stat`, may be given to a reader without being read first."""
    if se not in file.good:
        return False
    replica = file.replicas[se]
    if replica.evidence is None or replica.verified:
        return True
    return not file.checksums and replica.modified == stat.modified  # there is nothing to compare it with


def may_be_replaced(replica: Replica, stat: Stat) -> bool:
    """Say whether the copy, which looks like `stat`, is bad without anybody's having written to it."""
    is_bad = replica.state is ReplicaState.CORRUPT or (
        replica.state is ReplicaState.UNREADABLE and replica.was_verified
    )
    return is_bad and replica.modified == stat.modified and stat.size <= (replica.size or stat.size)
