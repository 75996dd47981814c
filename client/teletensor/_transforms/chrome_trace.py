"""The Trace Event Format, which Perfetto and chrome://tracing read."""

import json
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

CLIENT, SERVER = "client", "server"


class Span(NamedTuple):
    process: str
    track: str
    name: str
    start: float
    seconds: float
    details: dict[str, str]


def write(path: str | os.PathLike[str], spans: Iterable[Span]) -> None:
    pids = {CLIENT: 1, SERVER: 2}
    tids: dict[tuple[str, str], int] = {}
    events: list[dict[str, Any]] = []
    for process, track, name, start, seconds, details in spans:
        place = {"pid": pids[process], "tid": tids.setdefault((process, track), len(pids) + len(tids) + 1)}
        events.append({"ph": "X", "name": name, "ts": start * 1e6, "dur": seconds * 1e6, "args": details} | place)
    for process, pid in pids.items():
        events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": process}})
    for (process, track), tid in tids.items():
        events.append({"ph": "M", "name": "thread_name", "pid": pids[process], "tid": tid, "args": {"name": track}})
    with open(path, "w", encoding="utf-8") as file:
        file.write(json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}))
