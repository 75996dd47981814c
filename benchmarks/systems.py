"""Each remote system in its own idiom, behind one interface: `put`, `add_one`, `get`, and `add_one_and_get`.

`put` returns once the data is on the server. `put_all` and `get_all` take lists, and `train` runs `step` on each of
some host arrays. Keywords are those of a `Relay`, which then stands between client and server.
"""

import contextlib
import multiprocessing
import os
import re
import socket
import warnings
from functools import cache
from operator import add, getitem
from types import SimpleNamespace

from benchmarks.timing import free_port, start
from tests.support.relay import Relay


def step(w, x):
    """One step of gradient descent on the squares of `x @ w`, in any library."""
    return w - 1e-5 * (x.T @ (x @ w))


@contextlib.contextmanager
def teletensor(device, *flags, **link):
    import teletensor as tt
    from tests.support.servers import Server

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(Server(f"--device={device}", *flags))
        relay = stack.enter_context(Relay(server.address, **link)) if link else None
        session = stack.enter_context(tt.connect((relay or server).address))

        def put_all(arrays):
            tensors = [tt.asarray(array) for array in arrays]
            session.sync()
            return tensors

        def train(w, batches):
            for x in batches:
                w = step(w, tt.asarray(x))
            return w[0].numpy()

        yield SimpleNamespace(
            put=lambda array: put_all([array])[0],
            put_all=put_all,
            get_all=tt.fetch,
            train=train,
            relay=relay,
            add_one=lambda y: y + 1,
            get=tt.Tensor.numpy,
            add_one_and_get=lambda y: (y + 1).numpy(),
            server=server,
            session=session,
        )


def _join_rpc(rank, meeting, tcp):
    from torch.distributed import rpc

    warnings.filterwarnings("ignore", "You are using a Backend")
    os.environ.update(TP_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
    transports = {"_transports": ["uv"], "_channels": ["basic"]} if tcp else {}
    options = rpc.TensorPipeRpcBackendOptions(init_method=meeting, **transports)
    rpc.init_rpc(("server", "client")[rank], rank=rank, world_size=2, rpc_backend_options=options)
    return rpc


def _serve_rpc(listener, tcp):
    """Left to open its own socket, PyTorch's store would listen on every interface."""
    from torch.distributed import TCPStore

    host, port = listener.getsockname()
    options = {"multi_tenant": True, "wait_for_workers": False, "master_listen_fd": listener.detach()}
    _store = TCPStore(host, port, 2, is_master=True, **options)
    _join_rpc(0, f"tcp://{host}:{port}", tcp).shutdown()


def _relay_rpc(address, link, pipe):
    """In a process of its own, since PyTorch holds the GIL while it connects.

    The server tells its client of further ports. Each gets a relay too, whose port has as many digits.
    """

    @cache
    def relay_to(target):
        return Relay(target, edit=edit, **link).address

    def edit(data):
        if len(data) > 4096:
            return data
        return re.sub(rb"127\.0\.0\.1:\d{5}", lambda found: relay_to(found[0].decode()).encode(), data)

    pipe.send(relay_to(address))
    pipe.recv()


def _to_device(tensor, device):
    return tensor.to(device)


def _add_one(reference):
    return reference.local_value() + 1


def _to_host(reference):
    return reference.local_value().cpu()


def _add_one_to_host(reference):
    return _add_one(reference).cpu()


def _wait_for(*references):
    for reference in references:
        reference.local_value()


def _step(reference, x):
    w = reference.local_value()
    return step(w, x.to(w.device))


def _first_row(reference):
    return reference.local_value()[0].cpu().clone()


@contextlib.contextmanager
def torch_rpc(device, tcp, **link):
    import torch

    place = device if device.startswith("cuda") else "cpu"
    listener = socket.create_server(("127.0.0.1", 0))
    server, address = start(_serve_rpc, listener, tcp), f"127.0.0.1:{listener.getsockname()[1]}"
    pipe, other_end = multiprocessing.Pipe()
    if link:
        start(_relay_rpc, address, link, other_end)
    rpc = _join_rpc(1, f"tcp://{pipe.recv() if link else address}", tcp)

    def put_all(arrays):
        references = [rpc.remote("server", _to_device, (torch.from_numpy(array), place)) for array in arrays]
        rpc.rpc_sync("server", _wait_for, references)
        return references

    def get_all(references):
        return [future.wait().numpy() for future in [rpc.rpc_async("server", _to_host, (y,)) for y in references]]

    def train(w, batches):
        for x in batches:
            w = rpc.remote("server", _step, (w, torch.from_numpy(x)))
        return rpc.rpc_sync("server", _first_row, (w,)).numpy()

    def add_one(y):
        return rpc.remote("server", _add_one, (y,))

    def get(y):
        return (y.to_here() if place == "cpu" else rpc.rpc_sync("server", _to_host, (y,))).numpy()

    yield SimpleNamespace(
        put=lambda array: put_all([array])[0],
        put_all=put_all,
        get_all=get_all,
        train=train,
        add_one=add_one,
        get=get,
        add_one_and_get=lambda y: get(add_one(y)),
        call_and_get=lambda y: rpc.rpc_sync("server", _add_one_to_host, (y,)).numpy(),
    )
    rpc.shutdown()
    server.join()
    pipe.send(None)


@contextlib.contextmanager
def dask(device, **link):
    """On NumPy arrays, whatever the device. A distant client reaches only the scheduler, as it does by default."""
    from distributed import Client, LocalCluster

    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "memory_limit": 0}
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(**options, dashboard_address="127.0.0.1:0", silence_logs=50))
        address = cluster.scheduler_address.removeprefix("tcp://")
        address = stack.enter_context(Relay(address, **link)).address if link else address
        client = stack.enter_context(Client(address, direct_to_workers=not link))
        warnings.filterwarnings("ignore", "Sending large graph")

        def add_one(y):
            return client.submit(add, y, 1, pure=False)

        def put(arrays):
            return client.scatter(arrays, direct=not link, hash=False)

        def train(w, batches):
            for x in batches:
                w = client.submit(step, w, x, pure=False)  # Unlike `scatter`, this does not wait.
            return client.submit(getitem, w, 0).result()

        yield SimpleNamespace(
            put=put,
            put_all=put,
            get_all=client.gather,
            train=train,
            add_one=add_one,
            get=client.gather,
            add_one_and_get=lambda y: add_one(y).result(),
        )


def _serve_tensorflow(cluster):
    import tensorflow as tf

    tf.distribute.Server(tf.train.ClusterSpec(cluster), job_name="worker", task_index=0).join()


@contextlib.contextmanager
def tensorflow(device):
    """Remote eager mode, with ops queued. Its server listens on every interface, so it needs `in_own_network`."""
    import tensorflow as tf

    cluster = {"worker": [f"127.0.0.1:{free_port()}"]}
    server = start(_serve_tensorflow, cluster)
    try:
        tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(cluster))
        tf.config.experimental.set_synchronous_execution(False)
        with tf.device(f"/job:worker/replica:0/task:0/device:{'GPU' if device.startswith('cuda') else 'CPU'}:0"):
            one = tf.identity(tf.constant(1.0))

            def put(array):
                x = tf.identity(array)
                tf.test.experimental.sync_devices()
                return x

            yield SimpleNamespace(
                put=put,
                add_one=lambda y: y + one,
                # A tensor remembers its download, so a new handle is read.
                get=lambda y: tf.identity(y).numpy(),
                add_one_and_get=lambda y: (y + one).numpy(),
            )
    finally:
        server.kill()
