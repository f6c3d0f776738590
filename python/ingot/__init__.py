"""Ingot turns an ONNX model into a tuned engine, and runs it on an NVIDIA GPU or a CPU.

    engine = ingot.Engine.build("model.onnx")
    outputs = engine.context().run({"input": array})

Its messages go to the logger named "ingot".
"""

import atexit
import logging

from ingot import _core
from ingot._core import diagnose
from ingot.context import Context, StepTiming
from ingot.engine import Engine, ShapeRange, TensorInfo, Verification
from ingot.errors import Error
from ingot.generation import Generator, generate
from ingot.quantisation import Quantisation, QuantisationInfo

__all__ = [
    "Context",
    "Engine",
    "Error",
    "Generator",
    "Quantisation",
    "QuantisationInfo",
    "ShapeRange",
    "StepTiming",
    "TensorInfo",
    "Verification",
    "diagnose",
    "generate",
]
__version__ = _core.version()

_LEVELS = (logging.ERROR, logging.WARNING, logging.INFO, logging.DEBUG)
_core.send_log_to(lambda severity, text: logging.getLogger("ingot").log(_LEVELS[severity], text))
atexit.register(_core.send_log_to, None)
