"""Reading the volumes of KiTS19."""

import gzip
import struct
import zlib
from pathlib import Path

import numpy as np

from .files import Array, UserError

HEADER_BYTES = 348
TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}


def read_nifti(file: Path) -> tuple[Array, tuple[float, ...]]:
    """The voxels of a compressed NIfTI-1 file as FP32, and the distance between them along each axis."""
    try:
        data = gzip.decompress(file.read_bytes())
        order = "<" if struct.unpack_from("<i", data) == (HEADER_BYTES,) else ">"
        rank, *shape = struct.unpack_from(f"{order}4h", data, 40)
        if data[344:347] != b"n+1" or rank != 3:
            raise ValueError("its header is not that of a volume")
        (kind,) = struct.unpack_from(f"{order}h", data, 70)
        start, slope, offset = struct.unpack_from(f"{order}3f", data, 108)
        voxels = np.ndarray(shape, order + TYPES[kind], data, int(start), order="F").astype(np.float32)
    except (gzip.BadGzipFile, zlib.error, struct.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"cannot read {file} as a compressed NIfTI-1 volume: {error}") from None
    is_scaled = slope != 0 and np.isfinite(slope)
    return voxels * slope + offset if is_scaled else voxels, struct.unpack_from(f"{order}3f", data, 80)
