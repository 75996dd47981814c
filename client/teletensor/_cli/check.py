"""`teletensor check`: whether a server's devices compute what NumPy does, and how fast they are from here."""

import math
import statistics
import time
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import typer

import teletensor._ops as xp
from teletensor._cli import output, self_test
from teletensor._cli.remote import Remote
from teletensor._core.handle import Device
from teletensor._core.session import connect
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.limits import format_size
from teletensor_protocol.v1 import service_pb2 as pb

_SHARE_OF_A_RATE = 1 / 12
"""Of a device's time. What the rates leave goes to the comparisons."""
_MAX_TRANSFER_BYTES = 256 * 2**20
_MAX_PRODUCT_SIDE = 8192
_MAX_COMPARED_SIDE = 1024
_ARRAYS_AT_ONCE = 32
"""One array takes at most this part of the free memory, since colleagues may be at work."""


def check(
    remote: Remote,
    device: Annotated[list[str] | None, typer.Option(help="Only this device. It may be repeated.")] = None,
    seconds: Annotated[float, typer.Option(help="About how long it takes in all.")] = 60,
) -> None:
    """Test the server's devices against NumPy, and measure them. Exits with 1 if an answer is wrong."""
    if not 0 <= seconds < math.inf:
        raise InvalidArgument(f"--seconds must be a finite number from 0 on, not {seconds}")
    infos = remote.tensors.GetServerInfo(pb.GetServerInfoRequest()).devices
    free = {info.name: info.memory_limit_bytes - info.memory_used_bytes for info in infos}
    with connect(**remote.options) as session:
        devices = [session.device(name) for name in dict.fromkeys(device or free)]
        if not remote.json:
            typer.echo(f"Checking {output.escape(session.address)} for about {seconds:g} seconds", err=True)
        round_trip = statistics.median(_timed(session.sync) for _ in range(15))
        reports = [_report(d, free[str(d)] // _ARRAYS_AT_ONCE, seconds / len(devices)) for d in devices]
    if remote.json:
        output.print_json({"round_trip_seconds": round_trip, "devices": reports})
    else:
        _print(round_trip, reports)
    if any(report["faults"] for report in reports):
        raise typer.Exit(1)


def _report(device: Device, most_bytes: int, seconds: float) -> dict[str, Any]:
    deadline, share = time.monotonic() + seconds, seconds * _SHARE_OF_A_RATE
    upload, download = _transfer_rates(device, min(most_bytes, _MAX_TRANSFER_BYTES), share)
    widest = math.isqrt(most_bytes // 8)
    products = {
        dtype.name: _matmul_rate(device, dtype, min(widest, _MAX_PRODUCT_SIDE), share)
        for dtype in (dtypes.FLOAT32, dtypes.BFLOAT16)
    }
    count, faults = _compare(device, min(widest, _MAX_COMPARED_SIDE), deadline)
    return {
        "name": str(device),
        "comparisons": count,
        "faults": faults,
        "upload_bytes_per_second": upload,
        "download_bytes_per_second": download,
        "matmul_flops": products,
    }


def _timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _transfer_rates(device: Device, most_bytes: int, seconds: float) -> tuple[float, float]:
    """Of the last of a series of doubling sizes, so that a slow network is not kept long."""
    size, generator = min(2**18, most_bytes), np.random.default_rng(0)
    while True:
        values, start = np.frombuffer(generator.bytes(size), np.uint8), time.perf_counter()
        x = xp.asarray(values, device=device)
        device.session.sync()
        up, down = time.perf_counter() - start, _timed(x.numpy)
        if 2 * size > most_bytes or up + down > seconds / 2:
            return size / up, size / down
        size *= 2


def _matmul_rate(device: Device, dtype: Any, widest: int, seconds: float) -> float:
    """The matrices grow, and then the number of products, until one wait outweighs the round trip."""
    side, count = min(128, widest), 1
    while True:
        x = xp.asarray(np.random.default_rng(0).standard_normal((64, 64)), dtype, device=device)
        x = xp.tile(x, (-(-side // 64),) * 2)
        x @ x
        device.session.sync()
        start = time.perf_counter()
        for _ in range(count):
            product = x @ x
        product[0, 0].item()
        taken = time.perf_counter() - start
        if taken > seconds / 16:
            return 2 * len(x) ** 3 * count / taken
        side, count = (2 * side, count) if 2 * side <= widest else (side, 2 * count)


def _compare(device: Device, widest: int, deadline: float) -> tuple[int, dict[str, str]]:
    """One whole round on small matrices, and more on growing ones until the deadline."""
    generator, side, count = np.random.default_rng(0), self_test.LEAST_SIDE, 0
    faults: dict[str, str] = {}
    while True:
        for name, fault in self_test.compare(device, side, generator):
            count += 1
            if fault is not None:
                faults.setdefault(name, f"{side} x {side}: {fault}")
            if count > self_test.ROUND and time.monotonic() > deadline:
                break
        if time.monotonic() > deadline:
            return count, faults
        side += int(generator.integers(1, side))
        side = side if side <= widest else self_test.LEAST_SIDE


def _print(round_trip: float, reports: list[dict[str, Any]]) -> None:
    typer.echo(f"Round trip: {round_trip * 1000:.2f} ms\n")
    headers = ["DEVICE", "AGAINST NUMPY", "UPLOAD", "DOWNLOAD", "MATMUL FLOAT32", "MATMUL BFLOAT16"]
    rows = [
        (
            report["name"],
            f"{len(report['faults'])} FAULTS" if report["faults"] else f"{report['comparisons']:,} agree",
            *(f"{format_size(int(report[f'{way}_bytes_per_second']))}/s" for way in ("upload", "download")),
            *(f"{flops / 1e9:,.1f} GFLOP/s" for flops in report["matmul_flops"].values()),
        )
        for report in reports
    ]
    output.print_table(headers, rows, right=headers[2:])
    for report in reports:
        for name, fault in report["faults"].items():
            typer.echo(output.escape(f"{report['name']}: {name}, {fault}"))
