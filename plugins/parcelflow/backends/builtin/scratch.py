"""Removing intermediates. One goes once no parcel claims it, however that parcel ended."""

import logging

from parcelflow.backends.builtin import catalogue
from parcelflow.model.errors import StorageError
from parcelflow.model.lfn import scratch_directory
from parcelflow.storage.storages import Storages
from parcelflow.store import bans, claims
from parcelflow.store.database import Database

log = logging.getLogger(__name__)


def sweep(db: Database, storages: Storages) -> None:
    """An intermediate is claimed before it is registered, and its name is never used again."""
    for directory in {scratch_directory(element.lfn_prefix) for element in storages.elements.values()}:
        for files in catalogue.below(db, directory):
            claimed, banned = db.read(claims.on, [file.lfn for file in files]), db.read(bans.current)
            gone = []
            for file in files:
                if file.lfn not in claimed and banned.keys().isdisjoint(file.replicas):
                    try:
                        for se in file.replicas:
                            storages[se].delete(file.lfn)
                        gone.append(file.lfn)
                    except StorageError as error:
                        log.warning("an intermediate stays until the next poll: %s", error)
            if gone:
                db.write(catalogue.edit, gone, lambda _: None)
