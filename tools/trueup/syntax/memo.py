"""Answers that are worked out once."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Answer = TypeVar("Answer")


class Memo:
    """Keeps answers for as long as its owner lives: `once(("returns", function), lambda: returns_of(function))`."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}

    def __call__(self, question: Hashable, work_out: Callable[[], Answer], meanwhile: Answer | None = None) -> Answer:
        """The answer to a question. One that leads back to itself gets `meanwhile` there. An exception is not kept."""
        if question not in self._answers:
            self._answers[question] = meanwhile
            try:
                self._answers[question] = work_out()
            except BaseException:
                del self._answers[question]
                raise
        answer: Answer = self._answers[question]
        return answer
