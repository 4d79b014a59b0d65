"""Questions that may take seconds, such as the size of a large folder. A page does not wait for them."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, Generic, TypeVar

from parcelflow.model import clock
from parcelflow.service.project import Runtime
from parcelflow.web import project

T = TypeVar("T")

PATIENCE = timedelta(seconds=0.1)
_REST = 10
"""A slow question is asked again only after this many times as long as it took, however many pages show it."""

_threads = ThreadPoolExecutor(3, "parcelflow-pages")
_lock = threading.Lock()


@dataclass(frozen=True)
class Answer(Generic[T]):
    value: T
    asked: datetime
    took: timedelta

    @property
    def is_recent(self) -> bool:
        return clock.now() - self.asked < timedelta(seconds=10)


@dataclass
class _Question:
    latest: Future[Answer[Any]] | None = None
    last_answer: Answer[Any] | None = None


def ask(runtime: Runtime, question: Callable[..., T], *arguments: Hashable) -> Answer[T] | None:
    """Return a new answer if it comes in a moment, or else the last one. The page's next refresh gets the new one."""
    with _lock:
        state = _state(runtime.folder, question, arguments)
        if not state.latest or (state.latest.done() and _is_due(state)):
            state.latest = _threads.submit(_answer, state, question, arguments)
        latest = state.latest
    wait([latest], PATIENCE.total_seconds())
    return latest.result() if latest.done() else state.last_answer


@lru_cache(maxsize=64)
def _state(*_key: Hashable) -> _Question:
    return _Question()


def _is_due(state: _Question) -> bool:
    last = state.last_answer
    return not last or last.took < PATIENCE or clock.now() > last.asked + _REST * last.took


def _answer(state: _Question, question: Callable[..., T], arguments: tuple[Hashable, ...]) -> Answer[T]:
    with project.opened() as runtime:
        asked = clock.now()
        state.last_answer = answer = Answer(question(runtime, *arguments), asked, clock.now() - asked)
    return answer
