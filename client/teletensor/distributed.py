"""Groups of servers, and collectives among them."""

from teletensor._nn.collectives import all_gather, all_reduce, broadcast, rank, reduce_scatter, world_size
from teletensor._nn.group import Group
from teletensor._nn.sync_batch_norm import sync_batch_norm

__all__ = ["Group", "all_gather", "all_reduce", "broadcast", "rank", "reduce_scatter", "sync_batch_norm", "world_size"]
