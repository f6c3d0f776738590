"""Makes a decoder's caches grow in place when their presents come back as pasts.

Such a present is the first rows of a longer array of the caller's own library, which is called its room.
"""

import math
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ingot import _core
from ingot._arrays import NUMPY, Library, library_of

_ALIGNMENT, _LEAST_CAPACITY = 64, 128


class _Offer(NamedTuple):
    """A present that no run has gone on from, so that the rest of its room is free."""

    array: weakref.ref[Any]
    layout: tuple[Any, ...]
    room: Any
    """The array itself is all of it if this is None."""


_OFFERS: dict[int, _Offer] = {}  # By the array's id. Taking one out is atomic, so only one run gets its room.


class _Cache(NamedTuple):
    past: str
    present: str
    axis: int
    most_rows: int
    only_appends: bool

    def first_rows(self, room: Any, length: int) -> Any:
        return room[(slice(None),) * self.axis + (slice(length),)]

    def layout_of(self, array: Any) -> tuple[Any, ...]:
        """It shows whether the array has been reshaped, or given other memory, in place."""
        if isinstance(array, np.ndarray):
            return self.axis, "cpu", array.dtype, array.shape, array.strides
        return self.axis, str(array.device), array.data_ptr(), array.shape, array.stride()


def _new_room(like: Any, shape: list[int]) -> Any:
    if not isinstance(like, np.ndarray):
        return like.new_empty(shape)
    size = math.prod(shape) * like.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(like.dtype).reshape(shape)


class Rooms(NamedTuple):
    """By the names of the pasts. Both are empty in a run whose caches are dense."""

    arrays: dict[str, Any]
    lengths: dict[str, int]


class GrowingCaches:
    """An engine's caches have one capacity, so in each run either all grow in place or none."""

    def __init__(self, engine: _core.Engine, profile: int, is_wanted: bool) -> None:
        caches = [_Cache(*each) for each in engine.caches(profile)]
        self._caches = caches if is_wanted and all(cache.only_appends for cache in caches) else []
        self._device = engine.device()

    def claim(self, inputs: Mapping[str, Any], library: Library) -> Rooms:
        """The rooms of the pasts, if all are presents that are on offer."""
        rooms = Rooms({}, {})
        for cache in self._caches:
            past: Any = inputs.get(cache.past)
            offer = _OFFERS.pop(id(past), None)
            if offer is None or library_of(past).adopt is not library.adopt:
                return Rooms({}, {})
            if offer.layout != cache.layout_of(past) or offer.layout[1] != self._device:
                return Rooms({}, {})
            rooms.arrays[cache.past] = past if offer.room is None else offer.room
            rooms.lengths[cache.past] = past.shape[cache.axis]
        return rooms

    def make_space(self, rooms: Rooms, shapes: Mapping[str, tuple[int, ...]]) -> Rooms:
        """Moves the pasts to larger rooms, unless presents of these shapes fit."""
        if any(cache.present not in shapes for cache in self._caches):  # Only the run finds its size.
            return Rooms({}, {})
        rows = max(shapes[cache.present][cache.axis] for cache in self._caches)
        capacity, *others = {rooms.arrays[cache.past].shape[cache.axis] for cache in self._caches}
        most = self._caches[0].most_rows
        if not others and max(rows, max(rooms.lengths.values()) + 1) <= capacity <= most:
            return rooms
        capacity = min(most, 1 << (max(rows + rows // 4, _LEAST_CAPACITY) - 1).bit_length())
        for cache in self._caches:
            old, length = rooms.arrays[cache.past], rooms.lengths[cache.past]
            shape = list(old.shape)
            shape[cache.axis] = capacity
            rooms.arrays[cache.past] = room = _new_room(old, shape)
            cache.first_rows(room, length)[...] = cache.first_rows(old, length)
        return rooms

    def presents(self, rooms: Rooms, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
        return {
            cache.present: cache.first_rows(rooms.arrays[cache.past], shapes[cache.present][cache.axis])
            for cache in self._caches
            if rooms.arrays
        }

    def offer(self, outputs: Mapping[str, Any], rooms: Rooms, library: Library) -> None:
        """Only NumPy and PyTorch are known to take views with gaps."""
        for cache in self._caches if library is NUMPY or library.is_torch else ():
            _offer(outputs[cache.present], cache, rooms.arrays.get(cache.past))


def _offer(present: Any, cache: _Cache, room: Any) -> None:
    key, withdraw = id(present), _OFFERS.pop
    _OFFERS[key] = _Offer(weakref.ref(present, lambda _: withdraw(key, None)), cache.layout_of(present), room)
