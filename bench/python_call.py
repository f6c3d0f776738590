"""Times the host's share of one Context.run() on PyTorch's CUDA tensors. It needs the wheel to be installed."""

import statistics
import time

import onnx.parser
import torch

import ingot

CALLS = 100  # Few enough that the GPU's queue never fills and makes a call wait.
GRAPHS = {
    "1 input, 1 output": "(float[8, 64] a) => (float[8, 64] y) { y = Softmax(a) }",
    "3 inputs, 1 output": "(float[8, 64] a, float[8, 64] b, float[8, 64] c) => (float[8, 64] y) { y = Sum(a, b, c) }",
}


def microseconds(context: ingot.Context, inputs: dict[str, torch.Tensor]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        context.run(inputs)
    return 1e6 * (time.perf_counter() - start) / CALLS


def main() -> None:
    for name, graph in GRAPHS.items():
        engine = ingot.Engine.build(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {graph}'))
        context, inputs = engine.context(), {each.name: torch.rand(each.shape, device="cuda") for each in engine.inputs}
        median = statistics.median(microseconds(context, inputs) for _ in range(51))
        print(f"{name}: {median:.1f} us for a call, with its enqueue and its new output")


if __name__ == "__main__":
    main()
