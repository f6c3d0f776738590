"""What each of MLPerf's networks must provide."""

from __future__ import annotations

import argparse
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from .files import Array, Labels, save

# Pillow and onnx are imported where they are used, so that synthetic samples need only NumPy.
if TYPE_CHECKING:
    import onnx


class Network(ABC):
    """Its constructor chooses the samples, and writes nothing."""

    SOURCE: ClassVar[tuple[str, ...]]  # The flags that together name its data set.
    EXTRAS: ClassVar[tuple[str, ...]] = ()  # Those that may go with them.
    SIZE: ClassVar[int]
    BATCHES: ClassVar[tuple[int, ...]]
    CALIBRATION_COUNT: ClassVar[int]
    TENSOR_PATHS: ClassVar[tuple[str, ...]]  # One for each input: a folder, or a .npy file with every sample.

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.folder: Path = options.folder
        self.size: int = options.size or self.SIZE
        self.is_real = getattr(options, self.SOURCE[0]) is not None
        # ingot-mlperf knows stand-ins by these names.
        self.labels: Labels = dict.fromkeys(f"noise_{index:05}" for index in range(options.synthetic or 0))

    @abstractmethod
    def adapt(self, model: onnx.ModelProto) -> None:
        """Makes the model take these samples, and give what the harness expects."""

    @abstractmethod
    def write(self) -> None:
        """Writes the samples, those to calibrate on, and the right answers."""

    def files_read(self) -> list[Path]:
        """Besides those that flags name."""
        return []

    def files_written(self) -> list[Path]:
        return [self.sample_file(name) for name in self.labels]

    def shapes(self, batch: int) -> Sequence[str]:
        """The least, usual and largest shapes of the input, for ingotexec."""
        return [f"{batch}x3x{self.size}x{self.size}"] * 3

    def sample_file(self, name: str) -> Path:
        return self.folder / self.TENSOR_PATHS[0] / f"{name}.npy"

    def evenly_spaced(self) -> list[str]:
        """The samples to calibrate on."""
        count = self.options.calibration_count or self.CALIBRATION_COUNT
        return list(self.labels)[:: max(len(self.labels) // count, 1)][:count]

    def write_calibration(self, samples: Iterable[Array], subfolder: str = "") -> None:
        for index, sample in enumerate(samples):
            save(self.folder / "calibration" / subfolder / f"sample_{index:05}.npy", sample[np.newaxis])


def generator_for(name: str) -> np.random.Generator:
    return np.random.default_rng(list(name.encode()))
