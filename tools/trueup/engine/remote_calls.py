"""Let worker processes call a function in the main process, so that what all of them need is worked out once."""

from __future__ import annotations

import contextlib
import multiprocessing
import threading
from collections.abc import Callable
from typing import Any


class Client:
    """Stands for the function in a worker. It can be passed to a process when that starts."""

    def __init__(self) -> None:
        self.near_end, self.far_end = multiprocessing.Pipe()
        self._turn = multiprocessing.Lock()

    def __call__(self, *arguments: object) -> Any:
        with self._turn:
            self.near_end.send(arguments)
            answer = self.near_end.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer


class Server:
    """Answers the calls, one at a time, in a thread."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.client = Client()
        self._function = function
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def start(self) -> None:
        """Start, unless that has been done."""
        if self._thread.ident is None:
            self._thread.start()

    def stop(self) -> None:
        """Call it once the workers have ended. With the last copy of their end of the pipe closed, the thread ends."""
        self.client.near_end.close()
        self._thread.join()
        self.client.far_end.close()

    def _serve(self) -> None:
        pipe = self.client.far_end
        with contextlib.suppress(EOFError, OSError):
            while True:
                arguments = pipe.recv()
                try:
                    answer = self._function(*arguments)
                except Exception as error:
                    answer = error
                pipe.send(answer)
