"""TensorRT 10's Python API, on Ingot.

    import ingot.tensorrt as trt

docs/migrating.md says what differs. The distribution ingot-tensorrt makes plain `import tensorrt` give this module.
"""

# ruff: noqa: F403

from ingot.tensorrt import _bindings
from ingot.tensorrt import plugin as plugin
from ingot.tensorrt._bindings import *
from ingot.tensorrt._interfaces import *
from ingot.tensorrt._plugins import *
from ingot.tensorrt._refused import *
from ingot.tensorrt._values import *

__version__: str = _bindings.VERSION

float32, float16, bfloat16 = _bindings.DataType.FLOAT, _bindings.DataType.HALF, _bindings.DataType.BF16
fp8, fp4, e8m0 = _bindings.DataType.FP8, _bindings.DataType.FP4, _bindings.DataType.E8M0
int4, int8, uint8 = _bindings.DataType.INT4, _bindings.DataType.INT8, _bindings.DataType.UINT8
int32, int64, bool = _bindings.DataType.INT32, _bindings.DataType.INT64, _bindings.DataType.BOOL
