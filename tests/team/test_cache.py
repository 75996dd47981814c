"""Weights cross the network once."""

import numpy as np
import pytest
import safetensors.numpy
from typer.testing import CliRunner

import teletensor as tt
from teletensor import _cli
from tests.support.relay import UP, Connection, Relay
from tests.support.servers import Server
from tests.support.users import TOKENS, write_tokens

MiB = 2**20


def weights(folder, seed=0):
    """About 3 MiB, in a large tensor, a middling one and a tiny one."""
    chance = np.random.default_rng(seed)
    arrays = {"large": chance.random(3 * MiB // 8), "small": chance.random((64, 64)), "tiny": chance.random(3)}
    safetensors.numpy.save_file(arrays, path := folder / f"{seed}.safetensors")
    return path


def share_sent(server, path, user="", **options):
    """Loads the file in a new session, and checks what arrives."""
    with tt.connect(server.address, token=TOKENS.get(user, "")) as session:
        loaded = tt.load(path, **options)
        arrays = tt.fetch(loaded)
        for key, expected in safetensors.numpy.load_file(path).items():
            assert np.array_equal(arrays[key], expected.astype(options.get("dtype", float)))
            loaded[key] += 1  # Which must not reach the cache.
        return round(session.stats().bytes_sent / sum(x.nbytes for x in arrays.values()), 2)


def test_each_user_sends_the_same_weights_once(tmp_path):
    path = weights(tmp_path)
    with Server("--no-shared-memory", "--tokens", write_tokens(tmp_path)) as server:
        assert [share_sent(server, path, user) for user in ("alice", "alice", "bob", "alice")] == [1, 0, 1, 0]
        assert [share_sent(server, path, "alice", dtype="f4") for _ in range(2)] == [1, 0]
        assert share_sent(server, weights(tmp_path, 1), "alice") == 1
        command = ["--address", server.address, "--token", TOKENS["bob"], "cache"]
        assert CliRunner().invoke(_cli._build(), command).stdout == "3.031 MiB\n"
        assert CliRunner().invoke(_cli._build(), [*command, "--clear"]).stdout == "0 B\n"
        assert [share_sent(server, path, user) for user in ("bob", "alice")] == [1, 0]
        with Relay(server.address) as relay:
            relay.after(2 * MiB, UP, Connection.cut)
            assert share_sent(relay, weights(tmp_path, 2), "bob") == 1 and not relay.armed
        assert share_sent(server, weights(tmp_path, 2), "bob") == 0


def test_the_cache_is_bounded_and_gives_way_to_tensors(tmp_path):
    paths = [weights(tmp_path, seed) for seed in range(3)]
    with Server("--no-shared-memory", "--memory-limit=16MiB", "--cache-limit=7MiB") as server:
        assert [round(share_sent(server, paths[i])) for i in (0, 1, 0, 2, 0, 1)] == [1, 1, 0, 1, 0, 1]
        with server.connect():
            assert server.used_bytes() == 0
            assert tt.ones(15 * MiB, tt.uint8)[-1].item() == 1
        assert share_sent(server, paths[0]) > 0.9


def test_it_can_be_turned_off(tmp_path):
    with Server("--no-shared-memory", "--cache-limit=0") as server:
        assert [share_sent(server, weights(tmp_path)) for _ in range(2)] == [1, 1]


def test_it_survives_a_restart_in_the_data_folder_and_damage_costs_only_an_upload(disk, tmp_path):
    paths = [weights(tmp_path, seed) for seed in range(2)]
    with disk.server("--no-shared-memory") as server:
        assert share_sent(server, paths[0]) == 1
        damaged = max((disk.path / "cache").iterdir(), key=lambda file: file.stat().st_size)
        assert share_sent(server, paths[1]) == 1
    damaged.write_bytes(bytes(3 * MiB))
    with disk.server("--no-shared-memory") as server:
        assert [share_sent(server, paths[i]) for i in (1, 0, 0)] == [0, pytest.approx(1, abs=0.02), 0]
    with disk.server("--cache-limit=0"):
        assert disk.files("cache") == {}
