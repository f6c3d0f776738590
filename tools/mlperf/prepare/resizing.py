"""Decoding images, and resizing as the reference's libraries do."""

from pathlib import Path

import numpy as np

from .files import Array, UserError


def read_pixels(file: Path) -> Array:
    """RGB, as 3xHxW."""
    from PIL import Image

    try:
        with Image.open(file) as opened:
            return np.asarray(opened.convert("RGB"), np.float32).transpose(2, 0, 1)
    except OSError as error:
        raise UserError(f"cannot decode {file}: {error}") from None


def area_shares(side: int, resized: int, kept: int) -> Array:
    """For each of the middle `kept` pixels of a resized line, the share of it that each original pixel covers."""
    edges = (np.arange(kept + 1) + (resized - kept) // 2) * side / resized
    covered = np.clip(edges[:, np.newaxis] - np.arange(side), 0, 1)
    return (np.diff(covered, axis=0) * resized / side).astype(np.float32)


def interpolate(array: Array, axis: int, positions: Array) -> Array:
    """Linearly, with no smoothing first."""
    last = array.shape[axis] - 1
    positions = np.clip(positions, 0, last)
    below = positions.astype(int)
    share = (positions - below).astype(np.float32).reshape(-1, *[1] * (array.ndim - axis - 1))
    return array.take(below, axis) * (1 - share) + array.take(np.minimum(below + 1, last), axis) * share
