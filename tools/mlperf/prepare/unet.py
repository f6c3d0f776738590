"""3D-UNet, on KiTS19."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .files import Array, UserError, in_parallel, read_map, require_inside, save
from .models import Editor, describe, extents
from .network import Network, generator_for
from .nifti import read_nifti
from .resizing import interpolate

if TYPE_CHECKING:
    import onnx

IMAGE, SEGMENTATION = "imaging.nii.gz", "segmentation.nii.gz"
SPACING = (1.6, 1.2, 1.2)  # In millimetres.
DENSITIES, MEAN, DEVIATION, PADDING = (-79, 304), 101, 76.9, -2.2
# KiTS19's median volume is 256x333x333 at that spacing. The spreads of the stand-ins' sides are estimates.
MEDIAN_DEPTH, DEPTH_SPREAD, MEDIAN_WIDTH, WIDTH_SPREAD = 256, 0.33, 333, 0.13


def normalised(densities: Array) -> Array:
    return ((np.clip(densities, *DENSITIES) - MEAN) / DEVIATION).astype(np.float16)


def fitted_side(side: int, window: int) -> int:
    """The nearest that is a whole number of strides."""
    stride = window // 2
    return max((side + stride - stride // 2) // stride * stride, window)


def fit_to_windows(volume: Array, window: int, padding: float) -> Array:
    """Crops or pads both ends. A side that is shorter than a window repeats its ends instead."""
    for axis, side in enumerate(volume.shape):
        change = fitted_side(side, window) - side
        ends = [(change // 2, change - change // 2) if each == axis else (0, 0) for each in range(3)]
        if change < 0:
            volume = volume.take(np.arange(side + change) + -change // 2, axis)
        else:
            volume = np.pad(volume, ends, "edge") if side < window else np.pad(volume, ends, constant_values=padding)
    return volume


def read_case(folder: Path, window: int) -> tuple[Array, Array]:
    """The image and its classes, at the spacing that the network was trained on."""
    (image, spacing), (classes, _) = read_nifti(folder / IMAGE), read_nifti(folder / SEGMENTATION)
    if image.shape != classes.shape:
        raise UserError(f"in {folder}, {IMAGE} is {image.shape} but {SEGMENTATION} is {classes.shape}")
    for axis, side in enumerate(image.shape):
        positions = np.linspace(0, side - 1, max(round(side * spacing[axis] / SPACING[axis]), 1))
        image, classes = interpolate(image, axis, positions), classes.take((positions + 0.5).astype(int), axis)
    return fit_to_windows(normalised(image), window, PADDING), fit_to_windows(classes.astype(np.uint8), window, 0)


def stand_in(name: str, window: int) -> Array:
    random, scale = generator_for(name), window / UNet.SIZE
    depth, width = MEDIAN_DEPTH * random.lognormal(0, DEPTH_SPREAD), MEDIAN_WIDTH * random.lognormal(0, WIDTH_SPREAD)
    shape = [fitted_side(round(side * scale), window) for side in (depth, width, width)]
    return normalised(np.linspace(*DENSITIES, 256))[random.integers(0, 256, shape, np.uint8)]


def list_cases(folder: Path, map_file: Path | None) -> list[str]:
    names = (
        list(read_map(map_file)) if map_file else sorted(each.parent.name for each in folder.glob(f"*/{SEGMENTATION}"))
    )
    if not names:
        raise UserError(f"{map_file or folder} has no cases. Each is a folder with {IMAGE} and {SEGMENTATION}")
    require_inside(folder, (f"{name}/{file}" for name in names for file in (IMAGE, SEGMENTATION)), map_file or folder)
    return names


class UNet(Network):
    SOURCE, EXTRAS = ("cases",), ("map", "calibration_map")
    SIZE, BATCHES, CALIBRATION_COUNT = 128, (1, 4), 20
    TENSOR_PATHS = ("fp16_linear",)

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        if self.size % 2:
            raise UserError(f"--size is {self.size}, but windows overlap by half, so it must be even")
        if self.is_real:
            self.labels = dict.fromkeys(list_cases(options.cases, options.map))
        chosen = options.calibration_map
        self.calibration = list_cases(options.cases, chosen) if chosen else self.evenly_spaced()

    def files_read(self) -> list[Path]:
        names = {*self.labels, *self.calibration} if self.is_real else ()
        return [self.options.cases / name / file for name in names for file in (IMAGE, SEGMENTATION)]

    def files_written(self) -> list[Path]:
        return [*super().files_written(), *map(self.truth_file, self.labels)]

    def truth_file(self, name: str) -> Path:
        return self.folder / "truth" / f"{name}.npy"

    def shapes(self, batch: int) -> Sequence[str]:
        return [f"{batch}x1x{self.size}x{self.size}x{self.size}"] * 3

    def write(self) -> None:
        in_parallel(self.write_case, self.labels, 2 if self.is_real else None)  # A scan takes gigabytes to resample.
        self.write_calibration(map(self.middle_window, self.calibration))

    def write_case(self, name: str) -> None:
        if self.is_real:
            image, classes = read_case(self.options.cases / name, self.size)
            save(self.truth_file(name), classes)
        else:
            image = stand_in(name, self.size)
        save(self.sample_file(name), image)

    def middle_window(self, name: str) -> Array:
        is_written = name in self.labels
        image = np.load(self.sample_file(name)) if is_written else read_case(self.options.cases / name, self.size)[0]
        return image[tuple(slice((side - self.size) // 2, (side + self.size) // 2) for side in image.shape)][np.newaxis]

    def adapt(self, model: onnx.ModelProto) -> None:
        """Its windows and their scores are then FP16, which halves the memory that a volume's take."""
        edit, outputs, cube = Editor(model), model.graph.output, [self.size] * 3
        old, _ = edit.float_input([1, *cube])
        new = edit.replace_input(old, "window_fp16", np.float16, [1, *cube])
        edit.node("Cast", new, output=old.name, to=old.type.tensor_type.elem_type)
        if len(extents(outputs[0])) != 5:
            raise UserError(f"the model must give each voxel a score for each class, but it gives {describe(outputs)}")
        edit.replace_outputs(outputs[0].name, "scores_fp16", np.float16, [None, *cube])
