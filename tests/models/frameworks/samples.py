from pathlib import Path

import numpy as np


def noise(shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def save_feeds(folder, feeds):
    Path(folder).mkdir(exist_ok=True)
    for index, feed in enumerate(feeds):
        np.savez(f"{folder}/feed_{index}.npz", **feed)
