"""The memory limits that the flags come to on this machine."""

import logging
from collections.abc import Sequence

from teletensor_protocol.limits import format_size
from teletensor_server.config import Config
from teletensor_server.engines.base import Engine
from teletensor_server.memory.accounts import Pool

log = logging.getLogger("teletensor")


def device_pools(config: Config, engines: Sequence[Engine]) -> dict[Engine, Pool]:
    """It warns of a limit that memory would run out before, since that one protects nobody."""
    on_host, pools = [engine for engine in engines if engine.on_host], {}
    for sharers in filter(None, [on_host, *([engine] for engine in engines if not engine.on_host)]):
        names, there = " and ".join(engine.name for engine in sharers), sharers[0].total_memory
        label = f"the device {names}" if len(sharers) == 1 else f"the pool of {names}"
        pool = Pool(label, config.limit_of(there))
        if pool.limit > there:
            log.warning(
                "--memory-limit lets %s take %s, but there is only %s; lower it, or the server may be killed",
                names,
                format_size(pool.limit),
                format_size(there),
            )
        for engine in sharers:
            engine.bound(pool.limit)
            pools[engine] = pool
    if (config.user_memory_limit or 0) > (total := sum(pool.limit for pool in set(pools.values()))):
        log.warning("--user-memory-limit has no effect, since all devices together allow %s", format_size(total))
    return {engine: pools[engine] for engine in engines}
