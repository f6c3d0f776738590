"""Each family of operators over shapes, axes and layouts. These are for finding steps far above their floors."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from suites.workload import Formula, Workload, between, formula, indices

SHAPES = {"square": (4096, 4096), "tall": (2_000_000, 6), "wide": (3, 4_000_001), "cube": (63, 255, 1001)}
ALONG_AN_AXIS: dict[str, Callable[[int, Tensor], Tensor]] = {
    "mean": lambda axis, x: x.mean(axis),
    "argmax": lambda axis, x: x.argmax(axis),
    "softmax": lambda axis, x: x.softmax(axis),
    "cumsum": lambda axis, x: x.float().cumsum(axis),
    "top_2": lambda axis, x: x.topk(2, axis).values,
    "to_front": lambda axis, x: x.flip(axis).transpose(0, -1).relu(),
}
LAYERS: dict[str, Callable[[int], nn.Module]] = {
    "group_norm": lambda channels: nn.GroupNorm(4, channels),
    "max_pool": lambda _: nn.MaxPool2d(5, 1, 2),
    "bicubic": lambda _: nn.Upsample(scale_factor=2, mode="bicubic"),
    "depthwise": lambda channels: nn.Conv2d(channels, channels, 9, padding=4, groups=channels),
    "grouped": lambda channels: nn.Conv2d(channels, channels, 3, 2, 1, groups=4),
    "transposed": lambda channels: nn.ConvTranspose2d(channels, channels, 3, 2, 1, 1),
    "channel_norm": lambda _: Formula(lambda x: F.normalize(x, dim=1)),
}
IMAGES = {"narrow": (1, 20, 511, 509), "deep": (16, 512, 14, 14)}

WORKLOADS: dict[str, Workload] = {
    **{
        f"{name}_{label}_{axis}": formula(partial(how, axis), shape)
        for name, how in ALONG_AN_AXIS.items()
        for label, shape in SHAPES.items()
        for axis in {2: (0, 1), 3: (1,)}[len(shape)]
    },
    **{
        f"{name}_{label}": between(partial(make, shape[1]), *shape)
        for name, make in LAYERS.items()
        for label, shape in IMAGES.items()
    },
    "gather_columns": formula(lambda x, chosen: x[:, chosen], (2048, 4096), indices(4096, 3000)),
    "gather_elements": formula(lambda x, chosen: x.gather(0, chosen), (4096, 1024), indices(4096, 4096, 1024)),
    "histogram": formula(
        lambda x, bins: x.new_zeros(16).float().scatter_add(0, bins, x.float()), (1 << 20,), indices(16, 1 << 20)
    ),
    "small_products": formula(torch.matmul, (200_000, 4, 4), (200_000, 4, 4)),
    "deep_product": formula(torch.matmul, (48, 262_144), (262_144, 40)),
    "matrix_by_vector": formula(torch.matmul, (16384, 4096), (4096, 1)),
}
