"""Times the import and build of deep graphs on the CPU, to show that the work grows with the node count."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import harness
import onnx
from onnx import helper, numpy_helper

SIZES, LIMIT = (5_000, 50_000), 15


def deep_model(count: int) -> onnx.ModelProto:
    """Residual blocks of ten nodes, with weights of their own and the shape arithmetic that exporters leave."""
    generator, nodes, x = np.random.default_rng(0), [], "x"
    weights = [numpy_helper.from_array(np.ones(16, np.float32), "gain")]
    for block in range(count // 10):
        w, b = f"w{block}", f"b{block}"
        for name, shape in (w, (16, 16)), (b, (16,)):
            weights.append(numpy_helper.from_array(generator.normal(0, 0.25, shape).astype(np.float32), name))
        steps: list[tuple[str, list[str | int]]] = [
            ("Shape", [x]), ("MatMul", [x, w]), ("Add", [1, b]), ("Sigmoid", [2]), ("Mul", [2, 3]), ("Transpose", [4]),
            ("Transpose", [5]), ("Reshape", [6, 0]), ("Add", [7, x]), ("LayerNormalization", [8, "gain"]),
        ]  # fmt: skip
        for index, (kind, inputs) in enumerate(steps):
            names = [each if isinstance(each, str) else f"t{block}_{each}" for each in inputs]
            x = f"t{block}_{index}"
            nodes.append(helper.make_node(kind, names, [x]))
    first, last = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 16]) for name in ("x", x))
    graph = helper.make_graph(nodes, "deep", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def build_seconds(ingotexec: Path, count: int) -> float:
    """The best of three builds, each the time of a whole process."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(deep_model(count), Path(folder) / "model.onnx")
        times = []
        for _ in range(3):
            start = time.perf_counter()
            flags = "--device=cpu", "--onnx=model.onnx", "--saveEngine=model.engine", "--skipInference"
            harness.run([ingotexec, *flags], 600, Path(folder))
            times.append(time.perf_counter() - start)
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ingotexec", type=harness.absolute_path, default=harness.ROOT / "build/bin/ingotexec")
    small, large = (build_seconds(parser.parse_args().ingotexec, count) for count in SIZES)
    print(f"{SIZES[0]} nodes take {small:.2f} s and {SIZES[1]} take {large:.2f} s: {large / small:.1f} times as long")
    return 0 if large <= LIMIT * small else 1


if __name__ == "__main__":
    sys.exit(main())
