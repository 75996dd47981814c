"""The threads that serve calls."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

_Task: TypeAlias = Callable[[], None]


class Threads(Executor):
    """Unlike those of `ThreadPoolExecutor`, they end when they have been idle, and a crowd leaves no stacks behind."""

    def __init__(self, most: int, prepare: Callable[[], None], idle_seconds: float = 5) -> None:
        self._spare = most
        self._prepare = prepare
        self._idle_seconds = idle_seconds
        self._lock = threading.Lock()
        self._idle: list[SimpleQueue[_Task]] = []
        """The last is taken first, so that a trickle of calls keeps only one thread."""
        self._backlog: deque[_Task] = deque()

    def submit(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        task = partial(_fulfil, future, partial(function, *args, **keywords))
        with self._lock:
            if self._idle:
                self._idle.pop().put(task)
            elif self._spare:
                (tasks := SimpleQueue[_Task]()).put(task)
                threading.Thread(target=self._serve, args=(tasks,), name="rpc", daemon=True).start()
                self._spare -= 1
            else:
                self._backlog.append(task)
        return future

    def _serve(self, tasks: SimpleQueue[_Task]) -> None:
        self._prepare()
        while True:
            try:
                tasks.get(timeout=self._idle_seconds)()
            except Empty:
                with self._lock:
                    if tasks.empty():
                        self._idle.remove(tasks)
                        self._spare += 1
                        return
                continue
            with self._lock:
                if self._backlog:
                    tasks.put(self._backlog.popleft())
                else:
                    self._idle.append(tasks)


def _fulfil(future: Future[Any], function: Callable[[], Any]) -> None:
    try:
        future.set_result(function())
    except Exception as error:
        future.set_exception(error)
