"""The limits that are the same on every server, and sizes as people write them."""

MAX_RANK = 32
MAX_ELEMENTS = 2**40
MAX_MESSAGE_BYTES = 64 * 2**20
DEFAULT_REPLY_BYTES = 4 * 2**20
MAX_OPERANDS = 1_000_000
MAX_PROGRAM_OPS = 1_000_000
MAX_LOOP_DEPTH = 32
MAX_NAME_BYTES = 1024
MAX_BATCH_STEPS = 10_000
MAX_TREE_TENSORS = 2**16
MAX_TREE_BYTES = 8 * 2**20
"""Of a tree's structure and keys."""
MIN_CACHED_BYTES = 2**12
FUSED_ELEMENTS = 2**17
"""The least for which `cpu` fuses ops. Smaller tensors fit the cache anyway."""
DEFAULT_LEASE_SECONDS = 600


def format_size(size: float) -> str:
    """Write a count of bytes as in `1.5 MiB`."""
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if size < 1024 or unit == "TiB":
            break
        size /= 1024
    return f"{size:.4g} {unit}"
