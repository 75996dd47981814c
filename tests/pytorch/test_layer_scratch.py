"""The private ops behind PyTorch's layers allocate no more than they are charged."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import teletensor.torch
from tests.conftest import DEVICES
from tests.ops.test_scratch import LARGE, LAYOUTS, SLACK, engine_of
from tests.support.allocations import measure
from tests.support.layers import adam, attend, calling, last, x
from tests.support.spy import spying
from tests.support.twins import converted, run


def packed(network, rows):
    return network(nn.utils.rnn.PackedSequence(rows, torch.tensor([512] * 7 + [256, 256])))


IMAGES, VOLUMES, ROWS = (8, 16, 32, 32), (4, 8, 16, 16, 16), (4096, 32)
LAYERS = {
    "conv": lambda: (nn.Conv2d(16, 24, 3), last(*IMAGES)),
    "conv3d": lambda: (nn.Conv3d(8, 4, 3), x(*VOLUMES)),
    "pools": lambda: (nn.Sequential(nn.MaxPool3d(2, 1), nn.AvgPool3d(2, 1), nn.AdaptiveMaxPool3d(13)), x(*VOLUMES)),
    "area": lambda: (nn.AdaptiveAvgPool2d((50, 7)), x(*IMAGES)),
    "bicubic": lambda: (calling(F.interpolate, (50, 21), mode="bicubic", antialias=True), x(*IMAGES)),
    "trilinear": lambda: (calling(F.interpolate, (20, 9, 30), mode="trilinear"), x(*VOLUMES)),
    "grid": lambda: (calling(F.grid_sample, "bicubic", "reflection", False), x(*IMAGES), x(8, 40, 40, 2)),
    "norms": lambda: (
        nn.Sequential(nn.GroupNorm(4, 16), nn.RMSNorm(32), nn.LayerNorm(32), nn.ReLU(), nn.Softmax(1)),
        x(*IMAGES),
    ),
    "attention": lambda: (calling(attend, is_causal=True), *(x(2, 4, 300, 32) for _ in "qkv")),
    "masked attention": lambda: (attend, *(x(2, 4, 300, 8) for _ in "qkv"), x(2, 4, 300, 300) > 0),
    "biased attention": lambda: (calling(attend, dropout_p=0.5), *(x(2, 4, 300, 8) for _ in "qkv"), x(4, 300, 300)),
    "cross entropy": lambda: (nn.CrossEntropyLoss(torch.rand(2)), x(2**16, 2), torch.ones(2**16, dtype=torch.int64)),
    "huber": lambda: (nn.HuberLoss(), x(*ROWS), x(*ROWS)),
    "bce": lambda: (nn.BCELoss(), torch.rand(ROWS), torch.rand(ROWS)),
    "ctc": lambda: (calling(F.ctc_loss, [60] * 64, [9] * 64), x(60, 64, 32), torch.ones(64, 9, dtype=torch.int64)),
    "packed": lambda: (packed, nn.LSTM(32, 16, 2, bidirectional=True), x(*ROWS)),
    "cell": lambda: (nn.LSTMCell(32, 32), x(*ROWS)),
    "adam": lambda: (adam, x(*ROWS)),
}


@pytest.mark.parametrize(
    "layouts", [LAYOUTS[3:4], pytest.param(LAYOUTS, marks=pytest.mark.slow)], ids=["single", "all"]
)
@pytest.mark.parametrize("name", LAYERS)
def test_scratch(cpu, name, layouts):
    layer, *arguments = converted(LAYERS[name](), torch.float64)
    with spying() as calls:
        run(layer, arguments, teletensor.torch.device(cpu.device()))
    calls = [call for call in calls if call.op.name.startswith("_") and call.op.name != "_as_strided"]
    assert calls
    for call in calls:
        for device in DEVICES:
            for layout in layouts:
                usage = measure(engine_of(device), call.op, call.operands, call.attrs, layout)
                assert usage.allocated <= usage.charged + SLACK[LARGE] // 4, (device, call.op, layout.__name__, usage)
