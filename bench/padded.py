"""Times BERT classifiers with seeded weights on padded batches, with their padding skipped and with it computed.

For the second, the mask passes through a product with the identity, which Ingot does not look into.
"""

import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import harness
import onnx
from onnx import TensorProto, helper, numpy_helper

SIZES = {"large": (24, 1024, 16), "base": (12, 768, 12), "mini": (6, 384, 12)}  # Layers, width and heads.
WORDS = 4096
ERROR_LIMIT = 1e-2


@dataclass(frozen=True)
class Batch:
    size: str
    sequences: int
    length: int

    @staticmethod
    def parse(text: str) -> "Batch":
        size, shape = text.split(":")
        return Batch(size, *map(int, shape.split("x")))

    def inputs(self, is_padded: bool) -> dict[str, NDArray[np.int64]]:
        """At a length of 384, padded sequences have about 175 tokens, as in SQuAD."""
        dice = np.random.default_rng(0)
        shares = dice.lognormal(np.log(0.43), 0.33, (self.sequences, 1)) if is_padded else np.ones((self.sequences, 1))
        mask = (np.arange(self.length) < shares * self.length).astype(np.int64)
        return {"ids": dice.integers(1, WORDS, mask.shape) * mask, "mask": mask}


class Classifier:
    """Writes the weights into `folder` once, for both forms of the model."""

    def __init__(self, batch: Batch, folder: Path) -> None:
        self.batch, self.folder = batch, folder
        self.layers, self.width, self.heads = SIZES[batch.size]
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[TensorProto] = []
        self.dice = np.random.default_rng(0)
        self.noise = self.dice.standard_normal(2 * WORDS * self.width, np.float32)
        with (folder / "weights").open("wb") as self.file:
            self.write_nodes()

    def save(self, skips: bool) -> Path:
        shape = [self.batch.sequences, self.batch.length]
        identity = numpy_helper.from_array(np.eye(shape[1], dtype=np.float32), "identity")
        first = [
            helper.make_node("Cast", ["mask"], ["float_mask"], to=TensorProto.FLOAT),
            helper.make_node("Identity", ["float_mask"], ["kept"])
            if skips
            else helper.make_node("MatMul", ["float_mask", "identity"], ["kept"]),
        ]
        graph = helper.make_graph(
            first + self.nodes,
            "classifier",
            [helper.make_tensor_value_info(name, TensorProto.INT64, shape) for name in ("ids", "mask")],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [shape[0], 16])],
            [identity, *self.tensors],
        )
        path = self.folder / ("skipping.onnx" if skips else "computing.onnx")
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), path)
        return path

    def write_nodes(self) -> None:
        hidden = self.add("Mul", self.add("Sub", self.constant(1.0), "kept"), self.constant(np.finfo(np.float32).min))
        bias = self.add("Unsqueeze", hidden, self.constant([1, 2]))
        words = self.add("Gather", self.weights(1, WORDS, self.width), "ids")
        x = self.norm(words, self.weights(1, self.batch.length, self.width))
        for _ in range(self.layers):
            x = self.norm(self.dense(self.attention(x, bias), self.width, self.width), x)
            wide = self.add("Gelu", self.dense(x, self.width, 4 * self.width))
            x = self.norm(self.dense(wide, 4 * self.width, self.width), x)
        pooled = self.add("Tanh", self.dense(self.add("Gather", x, self.constant(0), axis=1), self.width, self.width))
        self.nodes.append(helper.make_node("Identity", [self.dense(pooled, self.width, 16)], ["logits"]))

    def attention(self, x: str, bias: str) -> str:
        def by_heads(*order: int) -> str:
            split = self.add("Reshape", self.dense(x, self.width, self.width), self.constant([0, 0, self.heads, -1]))
            return self.add("Transpose", split, perm=order)

        scores = self.add("MatMul", by_heads(0, 2, 1, 3), by_heads(0, 2, 3, 1))
        scaled = self.add("Mul", scores, self.constant((self.width / self.heads) ** -0.5))
        mixed = self.add("MatMul", self.add("Softmax", self.add("Add", scaled, bias)), by_heads(0, 2, 1, 3))
        return self.add("Reshape", self.add("Transpose", mixed, perm=(0, 2, 1, 3)), self.constant([0, 0, -1]))

    def dense(self, x: str, rows: int, columns: int) -> str:
        product = self.add("MatMul", x, self.weights(0.6 * rows**-0.5, rows, columns))
        return self.add("Add", product, self.weights(0.02, columns))

    def norm(self, x: str, residual: str) -> str:
        gain = self.add("Add", self.weights(0.05, self.width), self.constant(1.0))
        return self.add("LayerNormalization", self.add("Add", x, residual), gain, self.weights(0.02, self.width))

    def add(self, kind: str, *inputs: str, **attributes: object) -> str:
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], None, None, None, None, **attributes))
        return name

    def constant(self, value: float | np.floating | list[int]) -> str:
        array = np.array(value, np.float32 if isinstance(value, float | np.floating) else np.int64)
        self.tensors.append(numpy_helper.from_array(array, f"tensor{len(self.tensors)}"))
        return self.tensors[-1].name

    def weights(self, scale: float, *shape: int) -> str:
        values = self.noise[self.dice.integers(len(self.noise) // 2) :][: np.prod(shape)] * np.float32(scale)
        tensor = TensorProto(name=f"tensor{len(self.tensors)}", data_type=TensorProto.FLOAT, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in (("location", "weights"), ("offset", self.file.tell()), ("length", values.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        self.file.write(values.data)
        self.tensors.append(tensor)
        return tensor.name


def measure(ingotexec: Path, engine: Path, seconds: float, timeout: float) -> tuple[float, NDArray[np.float32]]:
    """The median milliseconds and the logits, for the inputs that lie beside the engine."""
    folder = engine.parent
    flags = [
        "--loadInputs=ids:ids.npy,mask:mask.npy",
        "--noDataTransfers",
        f"--duration={seconds}",
        "--identicalRuns=2",
    ]
    reports = ["--exportTimes=times.json", "--dumpRawBindingsToFile"]
    harness.run([ingotexec, f"--loadEngine={engine}", *flags, *reports], timeout, folder)
    times = [each["computeMs"] for each in json.loads((folder / "times.json").read_text())]
    return statistics.median(times), np.fromfile(next(folder.glob("logits.output.*")), np.float32)


def compare(batch: Batch, ingotexec: Path, flags: list[str], seconds: float, timeout: float) -> bool:
    """Prints two rows of the table. Returns whether the engines agree."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        classifier = Classifier(batch, folder)
        engines = [classifier.save(skips).with_suffix(".engine") for skips in (False, True)]
        for engine in engines:
            files = [f"--onnx={engine.with_suffix('.onnx')}", f"--saveEngine={engine}"]
            harness.run([ingotexec, "--device=cuda", "--fp16", "--skipInference", *files, *flags], timeout)
        errors = []
        for is_padded in (True, False):
            inputs = batch.inputs(is_padded)
            for key, values in inputs.items():
                np.save(folder / f"{key}.npy", values)
            (before, expected), (after, actual) = (measure(ingotexec, each, seconds, timeout) for each in engines)
            errors.append(float(np.linalg.norm(actual - expected) / np.linalg.norm(expected)))
            harness.print_row(
                f"{batch.size}, {batch.sequences}x{batch.length}",
                f"{inputs['mask'].mean():.0%}",
                f"{before:.3f}",
                f"{after:.3f}",
                f"{before / after:.3f}x",
                harness.error_text(errors[-1], ERROR_LIMIT),
            )
        return all(error <= ERROR_LIMIT for error in errors)


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--batch", type=Batch.parse, action="append", help="such as large:64x384; may be repeated")
    parser.add_argument("--seconds", type=float, default=2, help="for which each engine is timed")
    arguments = parser.parse_args()
    batches = arguments.batch or map(Batch.parse, ("large:64x384", "base:64x128", "mini:256x256"))
    columns = "BERT", "Tokens kept", "Padding computed, ms", "Padding skipped, ms", "Speed-up", "Difference"
    harness.print_heading("Padded batches", *columns)
    agree = [
        compare(each, arguments.ingotexec, arguments.flags, arguments.seconds, arguments.timeout) for each in batches
    ]
    return 0 if all(agree) else 1


if __name__ == "__main__":
    sys.exit(main())
