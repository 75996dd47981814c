"""What a session holds, by the site that made it."""

from collections.abc import Iterable
from typing import Any

from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_server.memory import lazy
from teletensor_server.memory.values import Storage, Value, describe
from teletensor_server.runtime.id_table import IdTable
from teletensor_server.runtime.loops import History, Repeated
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.runtime.programs import Program


def survey(context: OpContext, table: IdTable) -> list[pb.Holder]:
    """Largest first. It takes time for each handle, and is for the session's own thread."""
    groups: dict[tuple[pb.HolderKind, str, int], list[Storage]] = {}
    for storage, site in _storages([*table.values.values(), *table.bundles.copy().values(), *context.in_hand]).items():
        kind = pb.HOLDER_KIND_TENSORS if storage.lock is None else pb.HOLDER_KIND_NAMED_TENSORS
        groups.setdefault((kind, storage.engine.name, 0 if storage.lock else site), []).append(storage)
    holders = [_of_tensors(*key, storages) for key, storages in groups.items()]

    by_site: dict[int, pb.Holder] = {}
    for program in _programs(declared.runnable for declared in table.declared.values()):
        blank = pb.Holder(kind=pb.HOLDER_KIND_PROGRAMS, device=context.host_account.engine.name, site=program.site)
        holder = by_site.setdefault(program.site, blank)
        holder.count += 1
        holder.size_bytes += program.nbytes
    holders += by_site.values()

    rest = {engine.name: account.held for engine, account in context.accounts.items()}
    for holder in holders:
        if holder.kind != pb.HOLDER_KIND_NAMED_TENSORS:
            rest[holder.device] -= holder.size_bytes - holder.spilled_bytes
    holders += [pb.Holder(kind=pb.HOLDER_KIND_OVERHEAD, device=at, size_bytes=n) for at, n in rest.items() if n > 0]
    return sorted(holders, key=lambda holder: (-holder.size_bytes, holder.site))


def _of_tensors(kind: pb.HolderKind, device: str, site: int, storages: list[Storage]) -> pb.Holder:
    size = spilled = 0
    for storage in storages:
        if (origin := storage.origin) is None:  # Another thread may spill it at any time.
            size += storage.spec.nbytes + _memo_bytes(storage)
        elif origin.is_spilled:
            size, spilled = size + storage.spec.nbytes, spilled + storage.spec.nbytes
    largest = describe(max((x.spec for x in storages), key=lambda spec: spec.nbytes), "", "", False)
    return pb.Holder(
        kind=kind,
        device=device,
        site=site,
        count=len(storages),
        size_bytes=size,
        spilled_bytes=spilled,
        largest=largest,
    )


def _memo_bytes(storage: Storage) -> int:
    reservation = getattr(storage.memo, "reservation", None)
    return 0 if reservation is None else reservation.size


def _storages(found: list[Any]) -> dict[Storage, int]:
    """Those that the values in some nested lists keep alive, with their sites."""
    storages: dict[Storage, int] = {}
    while found:
        x = found.pop()
        if type(x) is list:
            found += x
        elif isinstance(x, Value) and x.spec is not None and getattr(x, "node", None) is None:
            if type(x) is History and x.storage not in storages:
                found += x.passes
            values, is_own = lazy.kept_for(x.storage)
            if values is not None:
                if is_own:
                    storages[values.storage] = x.storage.site
                    continue
                found.append(values)
            storages[x.storage] = x.storage.site
    return storages


def _programs(runnables: Iterable[object]) -> set[Program]:
    """Those among them, and the bodies of their loops."""
    programs: set[Program] = set()
    found = list(runnables)
    while found:
        x = found.pop()
        if isinstance(x, Repeated):
            found.append(x.body)
        elif isinstance(x, Program) and x not in programs:
            programs.add(x)
            found += x.loops
    return programs
