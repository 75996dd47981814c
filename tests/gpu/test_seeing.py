import numpy as np
import pytest

import teletensor as tt


def test_an_error_names_only_what_is_on_the_device_that_is_full(gpus, session):
    _held = [tt.ones(2**22, device=device) for device in ("cpu", "cuda:1")], tt.ones(2**17)
    assert {device: size > 2**25 for device, (size, _) in session.memory().peaks.items()} == {
        "cpu": True,
        "cuda:0": False,
        "cuda:1": True,
    }
    gpus.machine.cause("full")
    try:
        for route in (lambda: tt.ones(2**20), lambda: tt.asarray(np.ones(1000))):
            with pytest.raises(MemoryError, match=r"holders: 1 MiB on cuda:0 in 1 tensor"):
                route()[0].item()
    finally:
        gpus.machine.mend("full")


def test_nans_are_found_on_a_gpu(session):
    with pytest.raises(FloatingPointError, match=r"^log: .*test_seeing.py"), tt.debug_nans():
        tt.log(tt.asarray([1.0, -1.0])[tt.asarray([0, 1])])
