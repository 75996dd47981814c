"""Calling a server as one user or another, with stock gRPC."""

import re
import urllib.request
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from prometheus_client.parser import text_string_to_metric_families

from teletensor_protocol import codec
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_protocol.v1.admin_pb2 import GetUsageRequest
from teletensor_protocol.v1.admin_pb2_grpc import AdminServiceStub

TOKENS = {"alice": "4lice-s3cret", "bob": "b0b-s3cret", "root": "r00t-s3cret"}


def write_tokens(folder, tokens=TOKENS):
    file = folder / "tokens"
    file.write_text("".join(f"{user}:{token}\n" for user, token in tokens.items()))
    return file


def bearer(user):
    return [("authorization", f"Bearer {TOKENS[user]}")] if user else []


def put(server, name, values, user=None, **options):
    request = pb.PutTensorRequest(name=name, tensor=codec.encode_tensor(np.asarray(values), raw=True), **options)
    return server.stub.PutTensor(request, metadata=bearer(user))


def get(server, name, user=None, **options):
    request = pb.GetTensorRequest(name=name, raw=True, max_reply_bytes=2**26, **options)
    return codec.decode_tensor(server.stub.GetTensor(request, metadata=bearer(user)).tensor)


def names(server, user=None):
    return [info.name for info in server.stub.ListTensors(pb.ListTensorsRequest(), metadata=bearer(user)).tensors]


def execute(server, op, *inputs, user=None, attrs=None, **options):
    """An input is a name, a float, or the fields of an Input."""
    inputs = [x if isinstance(x, dict) else {"name": x} if isinstance(x, str) else _number(x) for x in inputs]
    attrs = {name: codec.encode_scalar(value) for name, value in (attrs or {}).items()}
    return server.stub.Execute(pb.ExecuteRequest(op=op, inputs=inputs, attrs=attrs, **options), metadata=bearer(user))


def _number(value):
    return {"scalar": {"float_value": value}}


def usage(server, user):
    return AdminServiceStub(server.channel).GetUsage(GetUsageRequest(), metadata=bearer(user))


def metrics(server):
    url = re.search(r"http://127\.0\.0\.1:\d+/metrics", server.log())[0]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=20) as page:
        families = text_string_to_metric_families(page.read().decode())
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def health(channel):
    return HealthCheckResponse.ServingStatus.Name(HealthStub(channel).Check(HealthCheckRequest(), timeout=20).status)


@contextmanager
def refused(reason, text=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert dict(caught.value.trailing_metadata()).get("teletensor-reason") == reason, caught.value
    assert text in caught.value.details()
