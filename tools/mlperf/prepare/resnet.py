"""ResNet-50, or any other classifier of ImageNet."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .files import Array, UserError
from .images import ImageNetwork
from .models import Editor, describe, extents
from .network import generator_for
from .resizing import area_shares, read_pixels

if TYPE_CHECKING:
    import onnx

MEAN = np.array([123.68, 116.78, 103.94], np.float32).reshape(3, 1, 1)
# What each kind of model divides its pixels by. Its mean is MEAN to within half a level, so no offset is needed.
DEVIATIONS = {"torchvision": np.array([0.229, 0.224, 0.225]) * 255, "mlperf": np.ones(3)}


class ResNet(ImageNetwork):
    SOURCE, EXTRAS = ("images",), ("map", "calibration_map")
    SIZE, BATCHES, CALIBRATION_COUNT = 224, (1, 8, 64, 256, 1024), 500
    TENSOR_PATHS = ("int8_linear",)

    def read(self, name: str) -> Array:
        """The middle of the resized image, less the mean."""
        if not self.is_real:
            return generator_for(name).integers(-128, 128, (3, self.size, self.size), np.int8)
        pixels = read_pixels(self.options.images / name)
        short, sides = self.size * 256 // 224, pixels.shape[1:]
        down, across = (area_shares(side, side * short // min(sides), self.size) for side in sides)
        return np.clip(np.rint(down @ pixels @ across.T) - MEAN, -128, 127).astype(np.int8)

    def adapt(self, model: onnx.ModelProto) -> None:
        """It then gives the best class, as INT32."""
        edit, sample = Editor(model), (3, self.size, self.size)
        old, dtype = edit.float_input(sample)
        scale = edit.constant(1 / DEVIATIONS[self.options.normalisation].reshape(3, 1, 1), dtype)
        edit.node(
            "Mul", edit.cast(edit.replace_input(old, "image_int8", np.int8, sample), dtype), scale, output=old.name
        )

        outputs = model.graph.output
        scores = next((each for each in outputs if len(extents(each)) == 2 and extents(each)[1] != 1), None)
        if scores is None:
            raise UserError(
                f"the model must have an output with a score for each class, but it has {describe(outputs)}"
            )
        best = edit.node("ArgMax", scores.name, axis=1, keepdims=0)
        if (
            extents(scores)[1] == 1001
        ):  # TensorFlow's models start with a background class, which ImageNet's labels lack.
            best = edit.node("Sub", best, edit.constant(1))
        edit.replace_outputs(best, "class_int32", np.int32, [])
