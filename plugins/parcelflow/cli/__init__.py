"""The `parcelflow` command. It only translates: every decision is made in `service` or below it."""

import atexit
import gc
import logging
import signal
import sys
from contextlib import redirect_stdout
from typing import TextIO, cast

from parcelflow.cli.commands import app
from parcelflow.cli.common import NEEDS_PERSON, USAGE
from parcelflow.cli.stdout import Stdout
from parcelflow.model.batching import collect_less_often
from parcelflow.model.errors import ConfigError, ParcelflowError, StorageError, UsageError


def main() -> None:
    collect_less_often()
    atexit.register(gc.freeze)  # Python then skips its last collection, which would add a fifth to a short command
    logger = logging.getLogger("parcelflow")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.WARNING)  # its own, because looking up a connection makes Airflow silence the root logger
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)  # unwind, as for Ctrl-C
    try:
        with redirect_stdout(cast(TextIO, Stdout(sys.stdout))):
            try:
                app()
            finally:
                sys.stdout.flush()
    except ParcelflowError as error:
        print(f"{error}; {error.reason.remedy}" if isinstance(error, StorageError) else error, file=sys.stderr)
        sys.exit(USAGE if isinstance(error, ConfigError | UsageError) else NEEDS_PERSON)
