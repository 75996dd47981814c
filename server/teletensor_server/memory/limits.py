"""The memory limits that the flags come to on this machine."""

import logging
from collections.abc import Sequence

from teletensor_protocol.limits import format_size
from teletensor_server.config import Config
from teletensor_server.engines.base import Engine

log = logging.getLogger("teletensor")

_DEFAULT_SHARE = 0.8


def device_limits(config: Config, engines: Sequence[Engine]) -> dict[Engine, int]:
    """It warns of a limit that memory would run out before, since that one protects nobody."""
    limits = {engine: config.memory_limit or int(engine.total_memory * _DEFAULT_SHARE) for engine in engines}
    on_host = [engine for engine in engines if engine.on_host]
    for sharers in filter(None, [on_host, *([engine] for engine in engines if not engine.on_host)]):
        allowed, there = sum(limits[engine] for engine in sharers), sharers[0].total_memory
        if allowed > there:
            log.warning(
                "--memory-limit lets %s take %s, but there is only %s; lower it, or the server may be killed",
                " and ".join(engine.name for engine in sharers),
                format_size(allowed),
                format_size(there),
            )
    if (config.user_memory_limit or 0) > (total := sum(limits.values())):
        log.warning("--user-memory-limit has no effect, since all devices together allow %s", format_size(total))
    return limits
