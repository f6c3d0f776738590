"""How many servers a load needs."""

import math
from collections import deque

GROW_AFTER_S, SHRINK_AFTER_S = 5, 300


class Scaler:
    """Aims at `target` requests in each server, once the load has asked for more or for fewer for long enough."""

    def __init__(self, fewest: int, most: int, target: int) -> None:
        self._fewest, self._most, self._target = fewest, most, target
        self._size = fewest
        self._needs: deque[tuple[float, int]] = deque()

    def size(self, load: float, now: float) -> int:
        self._needs.append((now, min(max(math.ceil(load / self._target), self._fewest), self._most)))
        while self._needs[0][0] < now - SHRINK_AFTER_S:
            self._needs.popleft()
        sustained = min(need for time, need in self._needs if time >= now - GROW_AFTER_S)
        self._size = min(max(self._size, sustained), max(need for _, need in self._needs))
        return self._size
