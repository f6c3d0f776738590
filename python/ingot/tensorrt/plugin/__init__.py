"""Plugins as decorated functions, as in TensorRT's `tensorrt.plugin`. Each runs as an IPluginV3.

@trtp.register("my::scale")
def describe(x: trtp.TensorDesc, factor: float) -> trtp.TensorDesc:
    return x.like()

@trtp.impl("my::scale")
def run(x: trtp.Tensor, factor: float, outputs: tuple[trtp.Tensor], stream: int) -> None: ...

layer = network.add_plugin(trtp.op.my.scale(tensor, factor=2.0))
"""

# ruff: noqa: F403

from ingot.tensorrt.plugin._combinations import *
from ingot.tensorrt.plugin._decorators import *
from ingot.tensorrt.plugin._descriptions import *
from ingot.tensorrt.plugin._kernels import *
from ingot.tensorrt.plugin._shapes import *
from ingot.tensorrt.plugin._tensors import *
