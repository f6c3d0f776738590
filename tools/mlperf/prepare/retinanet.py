"""RetinaNet, on OpenImages."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .detections import add_detections
from .files import Array, Labels, UserError, read_json, require_inside, save
from .images import ImageNetwork
from .models import Editor
from .network import generator_for
from .resizing import interpolate, read_pixels

if TYPE_CHECKING:
    import onnx

# The mean and deviation of each channel. MLCommons' model takes pixels from 0 to 1, and normalises them itself.
NORMALISATIONS = {"torchvision": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), "mlperf": ((0, 0, 0), (1, 1, 1))}


def list_objects(annotations: Any) -> tuple[list[str], Array]:
    """The images, and a row for each object: its image's place among them, its corners, iscrowd and its class."""
    images = annotations["images"]
    places = {image["id"]: place for place, image in enumerate(images)}
    objects = []
    for each in annotations["annotations"]:
        place = places[each["image_id"]]
        left, top, width, height = np.divide(each["bbox"], [images[place]["width"], images[place]["height"]] * 2)
        objects.append((place, top, left, top + height, left + width, each.get("iscrowd", 0), each["category_id"]))
    return [image["file_name"] for image in images], np.array(objects, np.float32).reshape(-1, 7)


class RetinaNet(ImageNetwork):
    SOURCE, EXTRAS = ("images", "annotations"), ("calibration_map",)
    SIZE, BATCHES, CALIBRATION_COUNT = 800, (1, 8, 16), 500
    TENSOR_PATHS = ("uint8_linear",)

    def list_samples(self) -> Labels:
        file = self.options.annotations
        names, self.objects = read_json(file, "a file of annotations in COCO's format", list_objects)
        if not names or len(set(names)) < len(names):
            raise UserError(f"{file} must list at least one image, and none of them twice")
        require_inside(self.options.images, names, file)
        return dict.fromkeys(names)

    def files_written(self) -> list[Path]:
        return [*super().files_written(), self.folder / "truth/objects.npy"]

    def read(self, name: str) -> Array:
        """The whole image, stretched to a square."""
        if not self.is_real:
            return generator_for(name).integers(0, 256, (3, self.size, self.size), np.uint8)
        pixels = read_pixels(self.options.images / name)
        for axis in (1, 2):
            pixels = interpolate(pixels, axis, (np.arange(self.size) + 0.5) * pixels.shape[axis] / self.size - 0.5)
        return np.rint(pixels).astype(np.uint8)

    def write(self) -> None:
        super().write()
        if self.is_real:
            save(self.folder / "truth/objects.npy", self.objects)

    def adapt(self, model: onnx.ModelProto) -> None:
        edit, sample = Editor(model), (3, self.size, self.size)
        old, dtype = edit.float_input(sample)
        mean, deviation = np.reshape(NORMALISATIONS[self.options.normalisation], (2, 3, 1, 1))
        pixels = edit.cast(edit.replace_input(old, "image_uint8", np.uint8, sample), dtype)
        scaled = edit.node("Mul", pixels, edit.constant(1 / 255 / deviation, dtype))
        edit.node("Add", scaled, edit.constant(-mean / deviation, dtype), output=old.name)
        add_detections(edit, self.size)
        if not any(each.domain == "trt" for each in model.opset_import):
            model.opset_import.add(domain="trt", version=1)
