"""How a client and a server find out that they can share memory."""

import os
from pathlib import Path

CHALLENGE_BYTES = 16


def neighbourhood() -> str:
    """Equal for two processes that can open each other's descriptors. Empty where there is no Linux `/proc`."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')} {os.geteuid()} {os.getegid()}"
    except (OSError, AttributeError):
        return ""


def window_name(challenge: bytes) -> str:
    return f"teletensor-{challenge.hex()}"
