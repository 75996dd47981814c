"""Prometheus metrics.

Whoever reaches their port can read them, so they are totals: no label holds a user, a name or a session.
That also bounds the label sets, by the server's devices, methods and error reasons.
"""

import logging
import time
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from teletensor_protocol.errors import InvalidArgument, Unavailable
from teletensor_server.front.addresses import Address
from teletensor_server.front.sessions import Sessions
from teletensor_server.supervisor.supervisor import Supervisor

log = logging.getLogger("teletensor")


class CallMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._calls = Counter("teletensor_calls", "Calls that have ended.", ["method", "reason"], registry=registry)
        self._seconds = Histogram(
            "teletensor_call_seconds",
            "How long calls with a single reply took.",
            ["method"],
            buckets=(0.001, 0.01, 0.1, 1, 10, 100),
            registry=registry,
        )

    def recorder(self, method: str, *, timed: bool) -> Callable[[str, float], None]:
        """A function that takes how a call ended and when it began."""

        def record(reason: str, started: float) -> None:
            self._calls.labels(method, reason).inc()
            if timed:
                self._seconds.labels(method).observe(time.monotonic() - started)

        return record


class _State(Collector):
    """Reads what the server counts anyway, so ops pay nothing for metrics."""

    def __init__(self, supervisor: Supervisor, sessions: Sessions) -> None:
        self._supervisor = supervisor
        self._sessions = sessions

    def collect(self) -> Iterator[Metric]:
        server, sessions = self._supervisor.describe(), self._sessions
        used = GaugeMetricFamily("teletensor_memory_used_bytes", "Memory charged to a device.", labels=["device"])
        limit = GaugeMetricFamily("teletensor_memory_limit_bytes", "A device's memory limit.", labels=["device"])
        for device in server.devices:
            used.add_metric([device.name], device.memory_used_bytes)
            limit.add_metric([device.name], device.memory_limit_bytes)
        spilled = GaugeMetricFamily("teletensor_spilled_bytes", "What has been spilled.", labels=["to"])
        spilled.add_metric(["host"], server.spilled.host_bytes)
        spilled.add_metric(["disk"], server.spilled.disk_bytes)
        yield from (used, limit, spilled)
        yield GaugeMetricFamily("teletensor_sessions", "Open sessions.", len(sessions.all()))
        yield GaugeMetricFamily("teletensor_sessions_limit", "The most open sessions.", server.limits.max_sessions)
        users, failures = self._supervisor.usage(), self._supervisor.worker_failures
        yield GaugeMetricFamily("teletensor_named_tensors", "Names.", sum(user.names for user in users))
        yield GaugeMetricFamily("teletensor_workers", "Workers' processes.", sum(bool(user.worker) for user in users))
        yield CounterMetricFamily("teletensor_worker_failures", "Workers that crashed or lost a device.", failures)
        yield CounterMetricFamily("teletensor_ops", "Ops run, in sessions and by Execute.", sessions.ops().total())
        yield CounterMetricFamily(
            "teletensor_out_of_memory", "Ops and calls refused memory.", self._supervisor.shortages
        )


def serve(address: Address, registry: CollectorRegistry, supervisor: Supervisor, sessions: Sessions) -> None:
    if address.port is None:
        raise InvalidArgument("--metrics-listen takes HOST:PORT, not a socket file")
    registry.register(_State(supervisor, sessions))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(address.port, address.host.strip("[]"), registry)
    except OSError as error:
        raise Unavailable(f"cannot serve metrics on {address}: {error.strerror}") from None
    log.info("metrics at http://%s:%d/metrics", address.host, server.server_port)
    if not address.is_local:
        log.warning("anyone who can reach that port can read the metrics")
