"""What the networks that take a folder of images share."""

import argparse
from abc import abstractmethod
from pathlib import Path

from .files import Array, Labels, UserError, in_parallel, read_map, require_inside, save
from .network import Network

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".webp"}


def list_images(folder: Path, map_file: Path | None) -> Labels:
    if map_file:
        labels = read_map(map_file)
    else:
        files = (file for file in sorted(folder.rglob("*")) if file.suffix.lower() in IMAGE_SUFFIXES)
        labels = {str(file.relative_to(folder)): None for file in files}
    if not labels:
        raise UserError(f"{map_file or folder} has no images")
    require_inside(folder, labels, map_file)
    return labels


class ImageNetwork(Network):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        if self.is_real:
            self.labels = self.list_samples()
        chosen = options.calibration_map
        self.calibration = list(list_images(options.images, chosen)) if chosen else self.evenly_spaced()

    def list_samples(self) -> Labels:
        return list_images(self.options.images, self.options.map)

    def files_read(self) -> list[Path]:
        return [self.options.images / name for name in {*self.labels, *self.calibration} if self.is_real]

    @abstractmethod
    def read(self, name: str) -> Array:
        """One sample, from its image or as a stand-in."""

    def write(self) -> None:
        in_parallel(lambda name: save(self.sample_file(name), self.read(name)), self.labels)
        self.write_calibration(map(self.read, self.calibration))
