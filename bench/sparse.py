"""Times --sparsity=force beside dense weights on a GPU. The networks have the real ones' layers, and seeded weights."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import harness
import onnx
from harness import Failure

PRECISIONS = {"fp16": ["--fp16"], "int8": ["--fp16", "--int8", "--placeholderScales"]}
WIDTH, HEADS, LAYERS = 768, 12, 12


class Sketch:
    """Writes an ONNX graph, whose input is x."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, values: np.ndarray) -> str:
        self.constants.append(onnx.numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def learnt(self, shape: Sequence[int], spread: float, mean: float = 0) -> str:
        return self.constant((self.random.random(shape, np.float32) - 0.5) * np.float32(spread * 12**0.5) + mean)

    def dense(self, x: str, depth: int, columns: int) -> str:
        product = self.add("MatMul", x, self.learnt([depth, columns], depth**-0.5))
        return self.add("Add", product, self.learnt([columns], 0.1))

    def norm(self, x: str) -> str:
        return self.add("LayerNormalization", x, self.learnt([WIDTH], 0.1, 1), self.learnt([WIDTH], 0.1))

    def conv(self, x: str, channels: int, filters: int, size: int = 1, stride: int = 1) -> str:
        weights = self.learnt([filters, channels, size, size], (channels * size * size) ** -0.5)
        return self.add("Conv", x, weights, self.learnt([filters], 0.1), strides=[stride] * 2, pads=[size // 2] * 4)

    def attention(self, x: str) -> str:
        def heads(order: list[int]) -> str:
            split = self.add("Reshape", self.dense(x, WIDTH, WIDTH), self.constant(np.array([0, 0, HEADS, -1])))
            return self.add("Transpose", split, perm=order)

        scores = self.add("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))
        shares = self.add("Softmax", self.add("Mul", scores, self.constant(np.array(0.125, np.float32))))
        mixed = self.add("Transpose", self.add("MatMul", shares, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
        return self.dense(self.add("Reshape", mixed, self.constant(np.array([0, 0, -1]))), WIDTH, WIDTH)

    def perceptron(self, x: str) -> str:
        return self.dense(self.add("Gelu", self.dense(x, WIDTH, 4 * WIDTH)), 4 * WIDTH, WIDTH)

    def save(self, shape: Sequence[int], output: str, file: Path) -> None:
        x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        y = onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
        graph = onnx.helper.make_graph(self.nodes, file.stem, [x], [y], self.constants)
        onnx.save(onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 21)]), file)


def bert(s: Sketch, layers: int = LAYERS) -> str:
    x = s.norm("x")
    for block in [s.attention, s.perceptron] * layers:
        x = s.norm(s.add("Add", block(x), x))
    return x


def vit(s: Sketch, layers: int = LAYERS) -> str:
    x = "x"
    for block in [s.attention, s.perceptron] * layers:
        x = s.add("Add", block(s.norm(x)), x)
    return s.norm(x)


def resnet50(s: Sketch) -> str:
    stem = s.add("Relu", s.conv("x", 3, 64, 7, 2))
    x, channels = s.add("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = s.add("Relu", s.conv(s.add("Relu", s.conv(x, channels, width)), width, width, 3, stride))
            y = s.conv(y, width, 4 * width)
            x = s.add("Relu", s.add("Add", y, x if block else s.conv(x, channels, 4 * width, 1, stride)))
            channels = 4 * width
    return s.dense(s.add("Flatten", s.add("GlobalAveragePool", x)), channels, 1000)


NETWORKS: dict[str, tuple[Callable[[Sketch], str], list[int]]] = {
    "bert": (bert, [64, 128, WIDTH]),
    "vit": (vit, [64, 197, WIDTH]),
    "resnet50": (resnet50, [128, 3, 224, 224]),
}


def measure(arguments: argparse.Namespace, model: Path, flags: Sequence[str]) -> tuple[float, int]:
    """The median milliseconds, and the number of steps with a sparse kernel."""
    folder = model.parent
    timing = ["--noDataTransfers", f"--duration={arguments.seconds}", "--exportTimes=times.json"]
    command = [arguments.ingotexec.resolve(), "--device=cuda", f"--onnx={model}", "--exportLayerInfo=layers.json"]
    harness.run([*command, *timing, *flags], timeout=600, cwd=folder)
    times = [each["computeMs"] for each in json.loads((folder / "times.json").read_text())]
    layers = json.loads((folder / "layers.json").read_text())["Layers"]
    return statistics.median(times), sum(layer["TacticName"].endswith("sparse") for layer in layers)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ingotexec", type=Path, default=harness.ROOT / "build/bin/ingotexec")
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=NETWORKS)
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--seconds", type=float, default=2, help="of timing, for each engine")
    arguments = parser.parse_args()

    status = 0
    harness.print_heading("2:4 sparsity", "Network", "Precision", "Dense, ms", "Sparse, ms", "Gain", "Sparse steps")
    for network in arguments.networks:
        with tempfile.TemporaryDirectory() as folder:
            (draw, shape), sketch, model = NETWORKS[network], Sketch(), Path(folder) / "model.onnx"
            sketch.save(shape, draw(sketch), model)
            for precision in arguments.precisions:
                try:
                    dense, _ = measure(arguments, model, PRECISIONS[precision])
                    sparse, steps = measure(arguments, model, [*PRECISIONS[precision], "--sparsity=force"])
                    harness.print_row(
                        network, precision, f"{dense:.3f}", f"{sparse:.3f}", f"{dense / sparse:.2f}x", steps
                    )
                except Failure as failure:
                    harness.report_failure(f"{network} in {precision}", failure)
                    status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
