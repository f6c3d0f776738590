"""Ingot's module, under TensorRT's name."""

import sys

import ingot.tensorrt
from ingot.tensorrt import *  # noqa: F403 (For type checkers.)

sys.modules[__name__] = ingot.tensorrt
