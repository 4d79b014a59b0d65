"""The default failure policy."""

from typing import Annotated

from pydantic import Field

from parcelflow.plugin import FailurePolicy, Input, Reason
from parcelflow.plugin.helpers import Count


class RetryPolicy(FailurePolicy):
    max_errors: Count = 3
    pause_after: Annotated[Count, Field(le=1000)] = 100
    pause_above: Annotated[float, Field(gt=0, le=1)] = 0.5

    def gives_up(self, input_: Input, reason: Reason) -> bool:
        return input_.errors + 1 >= self.max_errors

    def excessive(self, files: int, failures: int) -> bool:
        return failures >= self.pause_after and failures > self.pause_above * files
