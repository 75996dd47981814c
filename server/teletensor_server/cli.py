"""The command `teletensor-server`."""

import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Annotated, Any

import typer

from teletensor_protocol.errors import Error
from teletensor_server.config import Config, parse_size
from teletensor_server.engines import host
from teletensor_server.memory import malloc
from teletensor_server.server import Server

log = logging.getLogger("teletensor")

# All that terminals, shells and batch schedulers send to end a job. Each would otherwise kill it with changes unsaved.
_STOP_SIGNALS = ("SIGTERM", "SIGINT", "SIGQUIT", "SIGBREAK", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGXCPU")
_RELOAD_SIGNAL = "SIGHUP"
_FATAL_ERROR = "a fatal error"


def _flag(name: str, help: str, **more: Any) -> Any:
    """Every flag is also an environment variable."""
    return typer.Option(f"--{name}", envvar=f"TELETENSOR_{name.upper().replace('-', '_')}", help=help, **more)


def _size(name: str, help: str, *, zero: bool = False) -> Any:
    def parse(text: str) -> int:
        try:
            return 0 if zero and text.strip() == "0" else parse_size(text)
        except Error as error:
            raise typer.BadParameter(str(error)) from None

    return _flag(name, help, parser=parse, metavar="SIZE")


def _file(name: str, help: str) -> Any:
    return _flag(name, help, metavar="FILE")


def _listed(values: list[str] | None) -> tuple[str, ...]:
    """The items of a flag that may be repeated, or hold several with commas between."""
    items = (item.strip() for item in ",".join(values or ()).split(","))
    return tuple(dict.fromkeys(filter(None, items)))


def _watch_signals(events: SimpleQueue[str]) -> None:
    for name in signal.Signals.__members__.keys() & {*_STOP_SIGNALS, _RELOAD_SIGNAL}:
        signal.signal(signal.Signals[name], lambda number, _: events.put(signal.Signals(number).name))


def _watch_stdin(events: SimpleQueue[str]) -> None:
    """The pipe closes when the parent process dies, however that happens."""
    # Windows locks a pipe while it is read, and a library that looks at standard input as it loads would hang.
    pipe = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)

    def wait() -> None:
        os.read(pipe, 1)
        events.put("the end of its input")

    threading.Thread(target=wait, daemon=True).start()


def _next(events: SimpleQueue[str]) -> str:
    while True:
        with suppress(Empty):
            return events.get(timeout=1)  # On Windows a signal does not end a wait.


def serve(
    listen: Annotated[str, _flag("listen", "HOST:PORT or unix:PATH. Port 0 takes a free one.")] = "127.0.0.1:50051",
    device: Annotated[
        list[str] | None, _flag("device", "cpu, torch-cpu or cuda:N. Repeat it; the first is the default.")
    ] = None,
    threads: Annotated[
        int | None, _flag("threads", "Threads for one op. By default, the CPUs that it may use.", min=1)
    ] = None,
    memory_limit: Annotated[
        int | None,
        _size("memory-limit", "For the host and for each GPU, such as 512MiB. By default 80%."),
    ] = None,
    user_memory_limit: Annotated[int | None, _size("user-memory-limit", "For each user, over all devices.")] = None,
    spill_dir: Annotated[
        Path | None, _flag("spill-dir", "When a device is full, move unused tensors to this folder.", metavar="FOLDER")
    ] = None,
    spill_limit: Annotated[int | None, _size("spill-limit", "For that folder. By default, all of its disk.")] = None,
    max_sessions: Annotated[int, _flag("max-sessions", "Open sessions, over all users.", min=1)] = 256,
    user_max_sessions: Annotated[int | None, _flag("user-max-sessions", "Open sessions of one user.", min=1)] = None,
    max_lease: Annotated[float, _flag("max-lease", "The longest lease, in seconds.", min=1)] = 86400,
    tokens: Annotated[Path | None, _file("tokens", "One user:token a line. It is read again when it changes.")] = None,
    tls_cert: Annotated[Path | None, _file("tls-cert", "The server's certificate chain, as PEM.")] = None,
    tls_key: Annotated[Path | None, _file("tls-key", "Its private key, as PEM.")] = None,
    tls_client_ca: Annotated[
        Path | None, _file("tls-client-ca", "Require client certificates that this authority has signed.")
    ] = None,
    admin: Annotated[
        list[str] | None, _flag("admin", "A user who may close any session and remove any tensor.", metavar="USER")
    ] = None,
    allow_anonymous: Annotated[
        bool, _flag("allow-anonymous", "Listen beyond loopback although callers need not say who they are.")
    ] = False,
    data_dir: Annotated[Path | None, _flag("data-dir", "Keep named tensors in this folder.", metavar="FOLDER")] = None,
    save_interval: Annotated[
        float, _flag("save-interval", "Seconds between saves of in-place changes, or 0 for none.", min=0, max=86400)
    ] = Config.save_interval,
    files: Annotated[
        Path | None, _flag("files", "Let every user load the tensor files in this folder.", metavar="FOLDER")
    ] = None,
    cache_limit: Annotated[
        int | None, _size("cache-limit", "For weights that users need not send again, or 0 for none.", zero=True)
    ] = None,
    metrics_listen: Annotated[
        str | None, _flag("metrics-listen", "Serve Prometheus metrics, to anyone, here.", metavar="HOST:PORT")
    ] = None,
    peers: Annotated[
        list[str] | None, _flag("peers", "The hosts that it may dial to form a group.", metavar="HOST[,HOST]")
    ] = None,
    no_shared_memory: Annotated[
        bool, _flag("no-shared-memory", "Move tensors over the connection even for clients on this machine.")
    ] = False,
    allow_tf32: Annotated[
        bool, _flag("allow-tf32", "Let GPUs multiply float32 with 10 bits of precision, which is faster.")
    ] = False,
    worker_idle: Annotated[
        float, _flag("worker-idle", "Seconds for which a user's worker outlives their last session or call.", min=0)
    ] = Config.worker_idle,
    single_process: Annotated[
        bool, _flag("single-process", "Run all users' ops in the server's own process, as on macOS and Windows.")
    ] = False,
    end_with_stdin: Annotated[bool, typer.Option("--end-with-stdin", hidden=True)] = False,
    scratch_folder: Annotated[Path | None, typer.Option("--scratch-folder", hidden=True)] = None,
) -> None:
    """Hold tensors on this machine's devices, and compute on them for clients."""
    if spill_limit is not None and spill_dir is None:
        raise typer.BadParameter("--spill-limit needs --spill-dir")
    malloc.tune()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    events: SimpleQueue[str] = SimpleQueue()
    _watch_signals(events)
    if end_with_stdin:
        _watch_stdin(events)
    config = Config(
        listen=listen,
        devices=_listed(device) or ("cpu",),
        threads=threads or host.usable_cpus(),
        memory_limit=memory_limit,
        user_memory_limit=user_memory_limit,
        max_sessions=max_sessions,
        max_lease=max_lease,
        allow_anonymous=allow_anonymous,
        data_dir=data_dir,
        files=files,
        cache_limit=cache_limit,
        save_interval=save_interval,
        tokens=tokens,
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_client_ca=tls_client_ca,
        admins=_listed(admin),
        metrics_listen=metrics_listen,
        peers=_listed(peers),
        shared_memory=not no_shared_memory,
        allow_tf32=allow_tf32,
        user_max_sessions=user_max_sessions,
        single_process=single_process,
        worker_idle=worker_idle,
        spill_dir=spill_dir,
        spill_limit=spill_limit,
    )

    def end_for(error: str) -> None:
        log.error("%s", error)
        events.put(_FATAL_ERROR)

    try:
        server = Server(config, end_for)
    except Error as error:
        sys.exit(f"teletensor-server: {error}")
    print(f"listening on {server.address}", flush=True)
    while (event := _next(events)) == _RELOAD_SIGNAL:
        log.info("reloading on %s", event)
        server.reload()
    log.info("stopping on %s", event)
    server.stop()
    log.info("stopped")
    if scratch_folder is not None:
        # The parent of a private server has made it, and can no longer remove it.
        with suppress(OSError):
            for name in ("socket", "tokens"):
                (scratch_folder / name).unlink(missing_ok=True)
            scratch_folder.rmdir()
    logging.shutdown()
    # A kernel may still be running, and a normal exit would wait for its thread.
    os._exit(event == _FATAL_ERROR)


def main() -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(serve)
    app(prog_name="teletensor-server")
