"""Scores a folder of .npy files with Ray Data, on this machine or a cluster, and writes the outputs as Parquet.

Each file holds samples along its first axis, for an engine with one input. Each row of the result has the outputs of
one sample, with its `path` and `row`. On a cluster, both folders must be where every node can reach them.
"""

import argparse
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ingot
from ingot.serve.private_ray import ray, start_ray


class Scorer:
    """Ray keeps one of these on each GPU or core. An engine for other hardware is specialised once on each node."""

    def __init__(self, stored: "ray.ObjectRef[bytes]", device: str, batch: int) -> None:
        engine = ingot.Engine.load(ray.get(stored), device=device)
        self.context, self.input, self.batch = engine.context(threads=1), engine.inputs[0].name, batch

    def __call__(self, files: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for path, contents in zip(files["path"], files["bytes"], strict=True):
            samples = np.load(io.BytesIO(contents))
            for start in range(0, len(samples), self.batch):
                rows = np.arange(start, min(start + self.batch, len(samples)))
                yield {"path": [path] * len(rows), "row": rows, **self.context.run({self.input: samples[rows]})}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=Path)
    parser.add_argument("source")
    parser.add_argument("destination")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--address", help="of a Ray cluster (default: start one here)")
    options = parser.parse_args()

    start_ray(options.address)
    resources = ray.cluster_resources()
    gpus = int(resources.get("GPU", 0))
    workers = gpus or max(int(resources["CPU"]) - 1, 1)  # One core is left to read and write.
    ray.data.read_binary_files(options.source, include_paths=True, file_extensions=["npy"]).map_batches(
        Scorer,
        fn_constructor_args=(ray.put(options.engine.read_bytes()), "cuda" if gpus else "cpu", options.batch),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers),
        batch_size=1,
        num_gpus=min(gpus, 1),
        num_cpus=0 if gpus else 1,
    ).write_parquet(options.destination)


if __name__ == "__main__":
    main()
