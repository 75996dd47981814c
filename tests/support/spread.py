"""Servers for Dask's workers, and what those workers carry."""

from contextlib import ExitStack, contextmanager

from tests.support.servers import Server, in_thread


@contextmanager
def started(count, *flags, peers=True, spill=None):
    flags = ("--threads=1", *flags, *["--peers=127.0.0.1"] * peers)
    starts = [in_thread(Server, *flags, *([f"--spill-dir={spill / str(n)}"] if spill else [])) for n in range(count)]
    with ExitStack() as stack:
        yield [stack.enter_context(start.result()) for start in starts]


def _look(dask_worker):
    session = dask_worker.extensions["teletensor"].session()
    return session.address, session.stats()


def seats(client):
    """The server and the session's statistics, for each worker."""
    return list(client.run(_look).values())


def carried(client):
    """The bytes that have passed between the workers and their servers, either way."""
    return sum(stats.bytes_sent + stats.bytes_received for _, stats in seats(client))
