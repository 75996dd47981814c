"""`save`, `load` and `from_proto`, against NumPy's and safetensors' own readers and writers."""

import os
import pickle

import numpy as np
import pytest
import safetensors.numpy

import teletensor as tt
from tests.support.public import DTYPES, assert_identical, extremes
from tests.support.servers import run_python

SUFFIXES = [".npy", ".npz", ".safetensors", ".pb"]
CANNOT_HOLD = {(".npy", "bfloat16"), (".npz", "bfloat16"), (".safetensors", "complex128")}
READERS = {".npz": lambda path: dict(np.load(path)), ".safetensors": safetensors.numpy.load_file}


@pytest.fixture(params=SUFFIXES)
def path(request, tmp_path):
    return tmp_path / f"x{request.param}"


@pytest.fixture(params=list(READERS))
def archive(request, tmp_path):
    return tmp_path / f"x{request.param}"


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_dtype_comes_back_or_is_refused_by_name(cpu, path, dtype):
    x = tt.asarray(extremes(dtype))
    if (path.suffix, dtype.name) in CANNOT_HOLD:
        with pytest.raises(tt.errors.InvalidType, match=f"{path.suffix} file cannot hold {dtype.name}; use"):
            tt.save(path, x)
        assert not os.listdir(path.parent) and cpu.stats().round_trips == 0
    else:
        tt.save(path, x)
        assert_identical(tt.load(str(path)).numpy(), extremes(dtype))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1, 0, 2), (300, 400)], ids=str)
def test_shapes_and_views_come_back(session, path, shape):
    array = np.random.default_rng(0).random(shape)
    tt.save(path, tt.asarray(array).T)
    loaded = tt.load(path)
    assert loaded.device == session.device()
    assert_identical(loaded.numpy(), array.T)


def test_a_dict_comes_back_and_other_programs_read_it(cpu, archive):
    grid = np.arange(6, dtype=np.int32).reshape(2, 3)
    names = ["arr_0", "file", "allow_pickle", "../up", "a.npy", "A", "矩阵"]
    expected = {name: grid.T + i for i, name in enumerate(names)} | {"host": grid.T, "scalar": np.array(2.5)}
    tt.save(archive, {name: tt.asarray(x) for name, x in expected.items()} | {"host": grid.astype(">i4").T})
    for loaded in ({name: x.numpy() for name, x in tt.load(archive).items()}, READERS[archive.suffix](archive)):
        assert loaded.keys() == expected.keys()
        for name in expected:
            assert_identical(loaded[name], expected[name])


@pytest.mark.parametrize("names", [[], ["arr_0"]])
def test_a_short_dict_is_still_a_dict(cpu, archive, names):
    tt.save(archive, dict.fromkeys(names, tt.ones(2)))
    assert list(tt.load(archive)) == names


def test_other_programs_files_load(session, tmp_path):
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.save(tmp_path / "a.npy", np.asfortranarray(array.astype(">f4")))
    np.savez_compressed(tmp_path / "a.npz", w=array)
    safetensors.numpy.save_file({"w": array}, tmp_path / "a.safetensors")
    for x in (tt.load(tmp_path / "a.npy"), tt.load(tmp_path / "a.npz")["w"], tt.load(tmp_path / "a.safetensors")["w"]):
        assert_identical(x.numpy(), array)
    tt.save(tmp_path / "b.npy", x)
    assert_identical(np.load(tmp_path / "b.npy"), array)


def test_the_device_may_be_chosen(cpu, device, path):
    tt.save(path, np.ones(2))
    assert tt.load(path, device=device).device == tt.from_proto(b"", device=device).device == cpu.device(device)


class Marker:
    """Unpickling it makes a folder."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def test_nothing_is_unpickled(cpu, tmp_path):
    marker = Marker(tmp_path / "unpickled")
    np.save(tmp_path / "objects.npy", np.array([marker]))
    np.savez(tmp_path / "objects.npz", x=np.array([marker]))
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(marker))
    for name in os.listdir(tmp_path):
        with pytest.raises(tt.errors.InvalidArgument, match=name):
            tt.load(tmp_path / name)
    assert not os.path.exists(marker.folder)


@pytest.mark.parametrize("damage", [lambda data: data[:-50], lambda data: data[:9], lambda data: b"\xff" * len(data)])
def test_a_damaged_file_is_named(cpu, path, damage):
    tt.save(path, np.arange(100.0))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(tt.errors.InvalidArgument, match=f"{path.name}' is not a valid {path.suffix} file"):
        tt.load(path)


def test_a_header_cannot_claim_more_than_the_file_holds(cpu, tmp_path):
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (2**38,)})
    with pytest.raises(tt.errors.InvalidArgument, match="not a valid"):
        tt.load(tmp_path / "x.npy")


def test_a_file_of_text_is_refused(cpu, tmp_path):
    np.save(tmp_path / "x.npy", np.array(["one"]))
    with pytest.raises(tt.errors.InvalidType, match="holds '<U3'"):
        tt.load(tmp_path / "x.npy")


def test_the_systems_errors_are_typed(cpu, path):
    for call in (lambda: tt.load(path), lambda: tt.save(path / path.name, tt.ones(1))):
        with pytest.raises(FileNotFoundError, match=path.name) as caught:
            call()
        assert isinstance(caught.value, tt.errors.StorageError)
    path.mkdir()
    for call in (lambda: tt.load(path), lambda: tt.save(path, tt.ones(1))):
        with pytest.raises(tt.errors.StorageError, match="directory"):
            call()
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize(
    ("name", "value", "kind", "cause"),
    [
        ("x.txt", 1, ValueError, "ends in one of .npy, .npz, .safetensors, .pb"),
        ("x.npy", {"a": 1}, TypeError, "holds one tensor"),
        ("x.pb", {"a": 1}, TypeError, "holds one tensor"),
        ("x.npz", {(1,): 1}, TypeError, "a key in a tree is a string or a number"),
        ("x.npz", {"a\0b": 1}, ValueError, "cannot hold the name"),
        ("x.npz", {"\ud800": 1}, ValueError, "cannot hold the name"),
        ("x.npz", {"a": {"b": {1}}}, TypeError, "holds numbers"),
        ("x.safetensors", {"__metadata__": 1}, ValueError, "cannot hold the name '__metadata__'"),
    ],
    ids=ascii,
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, value, kind, cause):
    with pytest.raises(kind, match=cause) as caught:
        tt.save(tmp_path / name, value)
    assert isinstance(caught.value, tt.Error) and not os.listdir(tmp_path)


def test_a_message_of_two_gibibytes_is_refused_before_the_download(cpu, tmp_path):
    huge = tt.broadcast_to(tt.ones((), tt.float32), (2**29,))
    for call in (huge.to_proto, lambda: tt.save(tmp_path / "x.pb", huge)):
        with pytest.raises(tt.errors.LimitExceeded, match="under 2 GiB"):
            call()
    assert cpu.stats().round_trips == 0


def test_a_spoiled_tensor_leaves_the_old_file(cpu, archive):
    tt.save(archive, {"old": tt.ones(1)})
    with pytest.raises(IndexError):
        tt.save(archive, {"good": tt.ones(1), "spoiled": tt.ones(1)[tt.asarray([5])]})
    assert list(tt.load(archive)) == ["old"] and os.listdir(archive.parent) == [archive.name]


def test_a_full_disk_leaves_the_old_file(cpu, tmp_path):
    paths = [tmp_path / f"x{suffix}" for suffix in SUFFIXES]
    for path in paths:
        tt.save(path, np.array([7]))
    program = """
import resource, sys, numpy, teletensor as tt
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
for path in sys.argv[1:]:
    try:
        tt.save(path, numpy.ones(10_000))
    except tt.errors.StorageError as error:
        print(error)
"""
    done = run_python(program, *paths)
    assert done.stdout.count("cannot write") == len(paths), done.stderr
    assert [tt.load(path).tolist() for path in paths] == [[7]] * len(paths)
    assert sorted(tmp_path.iterdir()) == sorted(paths)


def test_permissions_and_links_are_kept(cpu, path):
    plain, link = path.with_name("plain"), path.with_stem("link")
    plain.touch()
    tt.save(path, tt.ones(1))
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    tt.save(link, tt.zeros(1))
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640 and tt.load(path).tolist() == [0]


@pytest.mark.parametrize(("message", "kind"), [(b"\xff\xff", ValueError), ("text", TypeError), (None, TypeError)])
def test_from_proto_refuses_what_is_no_message(cpu, message, kind):
    with pytest.raises(kind, match="TensorProto") as caught:
        tt.from_proto(message)
    assert isinstance(caught.value, tt.Error)
