"""A 3-D U-Net with instance norms, as medical imaging uses."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Volume(nn.Module):
    def __init__(self, widths: tuple[int, ...], bias: bool) -> None:
        def unit(a: int, b: int, stride: int = 1) -> nn.Module:
            return nn.Sequential(nn.Conv3d(a, b, 3, stride, 1, bias=bias), nn.InstanceNorm3d(b, affine=True), nn.ReLU())

        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(unit(a, b, 1 if a == 1 else 2), unit(b, b)) for a, b in pairwise((1, *widths))
        )
        self.grow = nn.ModuleList(nn.ConvTranspose3d(b, a, 2, 2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.Sequential(unit(2 * a, a), unit(a, a)) for a in widths[:-1])
        self.head = nn.Conv3d(widths[0], 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [x := stage(x) for stage in self.down]
        for level in reversed(range(len(self.up))):
            x = self.up[level](torch.cat([self.grow[level](x), skips[level]], 1))
        return self.head(x)
