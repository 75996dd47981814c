"""Dask's clusters here listen on loopback only, and have no dashboard."""

import pytest

import teletensor.dask
from tests.support.spread import started


@pytest.fixture(scope="package")
def servers(tmp_path_factory):
    with started(2, "--memory-limit=48MiB", "--spill-limit=48MiB", spill=tmp_path_factory.mktemp("spill")) as servers:
        yield servers
        assert not any("unexpected failure" in server.log() for server in servers)


@pytest.fixture(scope="module")
def client(servers):
    with teletensor.dask.cluster([server.address for server in servers], processes=False) as client:
        yield client
