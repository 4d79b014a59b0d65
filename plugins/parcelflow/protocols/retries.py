"""Trying one request again at once, where that is cheaper than failing the file and starting it anew."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from parcelflow.protocols import progress

T = TypeVar("T")

PAUSES = (0.0, 0.2, 0.6, 1.8)
"""The seconds to wait, on average, before each further try."""


class BusyError(OSError):
    """The server has refused a request because it has too many, or for a fault of its own that may pass.

    With the number EAGAIN, it is an outage if it lasts.
    """


def persistently(request: Callable[[], T], *, repeatable: bool = True) -> T:
    """Make a request, and again if the server is busy.

    It is also made again if its connection is reset, provided that doing it twice is harmless.
    """
    for seconds in PAUSES:
        try:
            return request()
        except BusyError:
            progress.current().overloaded = True
        except ConnectionResetError:
            if not repeatable:
                raise
        time.sleep(random.uniform(0.5, 1.5) * seconds)
    return request()
