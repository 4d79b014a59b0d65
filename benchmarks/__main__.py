"""`python -m benchmarks [NAME...]` prints each table in Markdown."""

import os
import sys
import tempfile

from benchmarks import (
    asking,
    bookkeeping,
    bundles,
    deriving,
    growth,
    links,
    long_link,
    million,
    pages,
    startup,
    tape,
    transfers,
)

ALL = {
    "bookkeeping": bookkeeping.beside_dirac,
    "receipts": bookkeeping.receipts,
    "transfers": transfers.beside_rclone,
    "processes": transfers.processes,
    "webdav": long_link.webdav,
    "s3": long_link.s3,
    "xrootd": long_link.xrootd,
    "airflow": links.under_airflow,
    "rate": links.rate,
    "priority": links.priority,
    "bundles": bundles.on_one_disk,
    "bundles_far": bundles.over_a_long_link,
    "staging": tape.staging,
    "waiting": tape.waiting,
    "deriving": deriving.beside_copies_and_queries,
    "starting": startup.starting,
    "memory": transfers.memory,
    "asking": asking.ls_and_du,
    "tags": asking.by_tags,
    "pages": pages.every_page,
    "million": million.real_files,
    "repairs": growth.repairs,
    "requests": growth.requests,
    "scaling": bookkeeping.scaling,
    "five_million": bookkeeping.five_million,
}

with tempfile.TemporaryDirectory() as home:
    os.environ["AIRFLOW_HOME"] = home
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for name in sys.argv[1:] or ALL:
        ALL[name]()
