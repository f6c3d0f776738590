"""What a workload is, and short ways to write one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

Input = tuple[int, ...] | Callable[[], Tensor]


@dataclass(frozen=True)
class Workload:
    make: Callable[[], nn.Module]
    inputs: tuple[Input, ...]  # A shape stands for normal noise.
    # "half" exports the model in FP16. The others export it in FP32, and build it with --fp16 or with no flag.
    precision: Literal["half", "mixed", "tf32"] = "half"
    compiled: bool = False  # The peer is torch.compile, and otherwise eager. Either is replayed as a CUDA graph.

    def build(self) -> tuple[nn.Module, list[Tensor]]:
        """The same on every call, in FP32."""
        torch.manual_seed(0)
        return self.make().eval(), [each() if callable(each) else torch.randn(each) for each in self.inputs]


class Formula(nn.Module):
    """Calls `how` with its parts, and then its inputs."""

    def __init__(self, how: Callable[..., Any], *parts: nn.Module) -> None:
        super().__init__()
        self.how, self.parts = how, nn.ModuleList(parts)

    def forward(self, *inputs: Tensor) -> Any:
        return self.how(*self.parts, *inputs)


def formula(how: Callable[..., Tensor], *inputs: Input) -> Workload:
    return Workload(lambda: Formula(how), inputs)


def layer(make: Callable[[], nn.Module], how: Callable[..., Tensor], *inputs: Input) -> Workload:
    return Workload(lambda: Formula(how, make()), inputs)


def between(make: Callable[[], nn.Module], *shape: int) -> Workload:
    """Between two convolutions, so that the engine picks its layout as it would inside a network."""
    conv, channels = {3: nn.Conv1d, 4: nn.Conv2d, 5: nn.Conv3d}[len(shape)], shape[1]
    return Workload(
        lambda: nn.Sequential(conv(channels, channels, 1), make(), nn.SiLU(), conv(channels, channels, 1)), (shape,)
    )


def indices(limit: int, *shape: int) -> Input:
    return lambda: torch.randint(limit, shape)
