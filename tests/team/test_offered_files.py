"""`--files`: tensors that start on the server."""

import json
import os

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import teletensor as tt
from tests.support.servers import Server

GRID = np.arange(300_000.0).reshape(500, 600)
MIXED = {"w": GRID.astype(ml_dtypes.bfloat16), "n": np.arange(3), "b": np.array([True]), "none": np.ones((0, 2))}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (folder := outside / "files").mkdir()
    (folder / "llama").mkdir()
    np.save(outside / "secret.npy", np.ones(1))
    safetensors.numpy.save_file(MIXED, folder / "mixed.safetensors")
    for number, key in enumerate(["w", "n"]):
        safetensors.numpy.save_file({key: MIXED[key]}, folder / "llama" / f"model-{number}.safetensors")
    index = {"weight_map": {"w": "model-0.safetensors", "n": "model-1.safetensors"}}
    (folder / "llama" / "model.safetensors.index.json").write_text(json.dumps(index), encoding="utf-8-sig")
    np.save(folder / "größe 1.npy", np.asfortranarray(GRID).astype(">f4"))
    np.savez_compressed(folder / "packed.npz", a=GRID, b=GRID.T)
    (folder / "inner.npy").symlink_to("größe 1.npy")
    (folder / "leak.npy").symlink_to(outside / "secret.npy")
    (folder / "up").symlink_to(outside)
    (folder / "notes.txt").write_text("no tensors")
    os.mkfifo(folder / "pipe.npy")
    return folder


@pytest.fixture(scope="module")
def offering(folder):
    with Server("--files", folder, "--device=cpu", "--device=torch-cpu", "--memory-limit=64MiB") as server:
        yield server
        assert "unexpected failure" not in server.log(), server.log()[-4000:]
        assert server.used_bytes() == 0


@pytest.fixture
def there(offering):
    with offering.connect() as session:
        yield session


def test_the_listing_has_the_tensor_files_within_the_folder(there, cpu):
    shards = ["llama/model-0.safetensors", "llama/model-1.safetensors", "llama/model.safetensors.index.json"]
    assert there.files() == ["größe 1.npy", "inner.npy", *shards, "mixed.safetensors", "packed.npz"]
    assert cpu.files() == []
    with pytest.raises(KeyError, match="--files"):
        cpu.load("x.npy")


@pytest.mark.parametrize("place", ["cpu", "torch-cpu"])
def test_files_load_without_crossing_the_network(there, place):
    mixed, packed, lone = (there.load(path, place) for path in ("mixed.safetensors", "packed.npz", "inner.npy"))
    stats = there.stats()
    assert stats.round_trips == 3 and stats.bytes_sent + stats.bytes_received < 2000 and lone.device.name == place
    expected = MIXED | {"a": GRID, "lone": GRID.astype("f4"), "t": GRID.T}
    for key, array in tt.fetch(mixed | {"a": packed["a"], "t": packed["b"], "lone": lone}).items():
        np.testing.assert_array_equal(array, expected[key], strict=True)


@pytest.mark.parametrize("path", ["llama", "llama/model.safetensors", "llama/model.safetensors.index.json"])
def test_a_sharded_checkpoint_is_one_dict(there, path):
    loaded = tt.fetch(there.load(path, dtype=tt.float32))
    np.testing.assert_array_equal(loaded.pop("w"), MIXED["w"].astype("f4"), strict=True)
    np.testing.assert_array_equal(loaded.pop("n"), MIXED["n"], strict=True)
    assert not loaded


@pytest.fixture
def extra(folder):
    (extra := folder / "extra").mkdir()
    yield extra
    for file in extra.iterdir():
        file.unlink()
    extra.rmdir()


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_what_save_wrote_comes_back_as_it_was_given(there, extra, suffix):
    tt.save(extra / f"tree{suffix}", {"a": [np.ones(1), {"b": np.ones(2)}], "step": 3})
    tt.save(extra / f"lone{suffix}", np.arange(2))
    tree = there.load(f"extra/tree{suffix}")
    assert (tree["a"][1]["b"].tolist(), tree["step"], there.load(f"extra/lone{suffix}").tolist()) == ([1, 1], 3, [0, 1])


def test_nothing_outside_the_folder_is_reachable(there, folder, extra):
    (extra / "x.index.json").write_text(json.dumps({"weight_map": {"arr_0": "../../secret.npy"}}))
    outside = ["../secret.npy", str(folder.parent / "secret.npy"), "leak.npy", "up/secret.npy", "extra/x.index.json"]
    for path in [*outside, "../absent.npy", "pipe.npy", "", "a\0.npy"]:
        with pytest.raises(KeyError, match="offers no file"):
            there.load(path)
    with pytest.raises(RuntimeError, match="overlap"):
        Server("--files", folder, "--data-dir", folder / "data")


@pytest.mark.parametrize("name", ["mixed.safetensors", "packed.npz", "inner.npy"])
def test_a_damaged_file_gets_a_clear_error(there, folder, extra, name):
    whole = (folder / name).read_bytes()
    for content in (b"", whole[:5], whole[:100], whole[:-30], b"\xff" * 200, whole.replace(b"500", b"900", 1)):
        (extra / name).write_bytes(content)
        if content != whole:
            with pytest.raises(ValueError, match=f"extra/{name}' is damaged"):
                there.load(f"extra/{name}")


def test_other_unfit_files_are_refused_by_their_cause(there, extra):
    np.save(extra / "pickle.npy", np.array([{}]), allow_pickle=True)
    np.lib.format.open_memmap(extra / "huge.npy", "w+", np.uint8, (2**27,))
    (extra / "x.index.json").write_text('{"weight_map": {"w": "y.npy"}}')
    np.save(extra / "y.npy", np.ones(1))
    cases = {
        "extra/pickle.npy": "not a tensor's dtype",
        "extra/huge.npy": "needs 128 MiB",
        "notes.txt": "does not end in",
    }
    for path, cause in (cases | {"extra/x.index.json": "lacks the tensor 'w'"}).items():
        with pytest.raises(tt.Error, match=cause):
            there.load(path)
