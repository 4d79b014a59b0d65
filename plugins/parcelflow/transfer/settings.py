"""The keys of the built-in backend."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from parcelflow.model.settings import Count, Duration, Settings


class WorkerSettings(Settings):
    threads: Annotated[Count, Field(le=256)] = 256
    max_attempts: Count = 10
    retry_delay: Duration = timedelta(seconds=2)
    lease: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(minutes=2)
