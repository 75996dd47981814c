from math import isqrt

import numpy as np

from teletensor import nn
from tests.support.cases import Args, Case, floats
from tests.support.pytorch import functional

IMAGES = floats(2, 4, 7, 6)
SINGLE = IMAGES.astype(np.float32)


def on_large_images(*args, **kwargs):
    """Many small images, and one large one."""
    return [
        lambda n: Args(floats(n // 256, 4, 8, 8), *args, **kwargs),
        lambda n: Args(floats(1, 4, isqrt(n) // 2, isqrt(n) // 2), *args, **kwargs),
    ]


CASES = [
    Case(
        nn.avg_pool2d,
        [
            Args(IMAGES, 2),
            Args(IMAGES, (3, 2), 2, 1, ceil_mode=True),
            Args(IMAGES[0], 3, (2, 1), 1, count_include_pad=False, ceil_mode=True),
            Args(IMAGES, (6, 5), 1, divisor_override=4),
            Args(SINGLE, 3, 2, 1),
        ],
        functional("avg_pool2d"),
        large=on_large_images(3, 1, 1),
    ),
    Case(
        nn.conv2d,
        [
            Args(IMAGES, floats(5, 4, 3, 3), floats(5), padding=1),
            Args(IMAGES, floats(6, 2, 3, 2), None, (2, 1), (1, 2), (1, 2), 2),
            Args(IMAGES[0], floats(3, 4, 5, 5), floats(3), padding="valid"),
            Args(IMAGES, floats(4, 1, 2, 3), padding="same", groups=4),
            Args(IMAGES, floats(3, 4, 1, 1), stride=3),
            Args(SINGLE, floats(5, 4, 3, 3, dtype=np.float32), floats(5, dtype=np.float32), 2, 1),
        ],
        functional("conv2d"),
        large=[
            *on_large_images(floats(5, 4, 3, 3), floats(5), padding=1),
            *on_large_images(floats(4, 1, 2, 3), None, 2, groups=4),
        ],
        exempt={"extremes_agree": "libraries differ on whether an infinite weight meets the zeros of the padding"},
    ),
    Case(
        nn.max_pool2d,
        [
            Args(IMAGES, 2),
            Args(IMAGES, (3, 2), 2, 1, ceil_mode=True),
            Args(IMAGES[0], 3, 1, 1, (2, 1)),
            Args(SINGLE, 3, 2, 1),
        ],
        functional("max_pool2d"),
        large=on_large_images(2),
    ),
    Case(
        nn.max_pool2d,
        [Args(IMAGES, 3, 2, 1, return_indices=True), Args(SINGLE.round(), 2, 1, return_indices=True)],
        functional("max_pool2d"),
        name="max_pool2d_with_indices",
        large=on_large_images(3, 1, 1, return_indices=True),
        exempt={"extremes_agree": "which of several NaNs is the peak is left open"},
    ),
]
