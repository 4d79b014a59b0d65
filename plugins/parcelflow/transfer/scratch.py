"""Removing intermediates. One goes once no parcel claims it, however that parcel ended."""

import logging

from parcelflow.core.identity import Identities
from parcelflow.database import catalogue, claims
from parcelflow.model.errors import StorageError
from parcelflow.model.lfn import scratch_directory
from parcelflow.transfer.access import CheckedStorages

log = logging.getLogger(__name__)


def sweep(identities: Identities) -> None:
    """Delete intermediates that no parcel claims. Each is claimed before it is registered, and its name is unique."""
    db = identities.db
    for directory in {scratch_directory(element.lfn_prefix) for element in identities.storages.elements.values()}:
        for files in catalogue.below(db, directory):
            claimed, storages = db.read(claims.on, [file.lfn for file in files]), CheckedStorages(identities)
            gone = []
            for file in files:
                ses = [se for se in file.replicas if se in storages.elements]
                if file.lfn not in claimed and all(map(storages.allows, ses)):
                    try:
                        for se in ses:
                            storages[se].delete(file.lfn)
                        gone.append(file.lfn)
                    except StorageError as error:
                        log.warning("an intermediate stays until the next poll: %s", error)
            if gone:
                db.write(catalogue.edit, gone, lambda _: None)
