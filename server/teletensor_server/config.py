"""The server's settings."""

import re
from dataclasses import dataclass
from pathlib import Path

from teletensor_protocol.errors import InvalidArgument, quote

_DEFAULT_SHARE = 0.8
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


@dataclass(frozen=True)
class Config:
    """The fields are the flags of `teletensor-server`, which documents them."""

    listen: str
    devices: tuple[str, ...]
    threads: int
    memory_limit: int | None
    user_memory_limit: int | None
    max_sessions: int
    max_lease: float
    allow_anonymous: bool
    data_dir: Path | None = None
    files: Path | None = None
    cache_limit: int | None = None
    save_interval: float = 30
    tokens: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    admins: tuple[str, ...] = ()
    metrics_listen: str | None = None
    peers: tuple[str, ...] = ()
    shared_memory: bool = True
    allow_tf32: bool = False
    user_max_sessions: int | None = None
    single_process: bool = False
    worker_idle: float = 30
    spill_dir: Path | None = None
    spill_limit: int | None = None

    def limit_of(self, memory: int) -> int:
        """For the host, or a GPU, that has so much."""
        return self.memory_limit or int(memory * _DEFAULT_SHARE)


def parse_size(text: str) -> int:
    """Read a size such as `512MiB`. `MB` counts in thousands; `MiB` and a bare `M` count in 1,024s."""
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?) *(?:([kmgt])(i?))?(b?)", text.strip().lower())
    if match is None or not float(match[1]):
        raise InvalidArgument(f"{quote(text)} is not a size such as 512MiB or 2GB")
    number, unit, binary, byte = match.groups("")
    return int(float(number) * (1000 if byte and not binary else 1024) ** _UNITS[unit])
