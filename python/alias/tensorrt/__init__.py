"""Ingot's module, under TensorRT's name."""

import sys

import ingot.tensorrt
from ingot.tensorrt import *  # noqa: F403 (For type checkers.)

sys.modules[__name__] = ingot.tensorrt
sys.modules[f"{__name__}.plugin"] = ingot.tensorrt.plugin  # Otherwise importing it would make a second copy.
