"""Models that ONNX Runtime has quantised give its answers, with their tensors in 8 bits."""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization as q

import onnx
from cli_support import model, npy, outputs, passes
from onnx import numpy_helper

VISION = """(float[N, 3, H, 22] x) => (float[N, 10] y) {
    stem = Conv<pads = [1, 1, 1, 1]>(x, w_64_3_3_3, b_64)
    lit = Relu(stem)
    pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(lit)
    narrow = Conv(pooled, w_32_64_1_1, b_32)
    leaky = LeakyRelu<alpha = 0.2>(narrow)
    dilated = Conv<pads = [2, 1, 2, 3], dilations = [2, 2]>(leaky, w_64_32_3_3)
    sum = Add(dilated, pooled)
    block = Relu(sum)
    left = Conv<pads = [1, 1, 1, 1], strides = [2, 2], group = 64>(block, w_64_1_3_3)
    right = Conv<strides = [2, 2]>(block, w_48_64_1_1)
    both = Concat<axis = 1>(left, right)
    grouped = Conv<pads = [1, 1, 1, 1], strides = [1, 2], group = 2>(both, w_64_56_3_3)
    mean = GlobalAveragePool(grouped)
    flat = Flatten(mean)
    y = Gemm<transB = 1>(flat, w_10_64, b_10)
}"""
DENSE = """(float[N, H, 64] x) => (float[N, H, 64] y) {
    wide = MatMul(x, w_64_128)
    biased = Add(wide, b_128)
    gate = Sigmoid(biased)
    gated = Mul(biased, gate)
    back = MatMul(gated, w_128_64)
    y = Add(back, x)
}"""
GATES = """(float[N, 8, H, 6] x) => (float[N, 8, ?, 6] y) <float threshold = {0.3}> {
    mixed = Conv<pads = [1, 1, 1, 1]>(x, w_8_8_3_3)
    is_high = Greater(x, threshold)
    chosen = Where(is_high, x, mixed)
    mean = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], count_include_pad = 1>(chosen)
    shares = Softmax<axis = 1>(mean)
    y = ConvTranspose<strides = [2, 2]>(shares, w_8_8_2_2)
}"""
U8, I8 = q.QuantType.QUInt8, q.QuantType.QInt8
# Without VNNI, ONNX Runtime saturates the products of unsigned codes and signed weights of eight bits.
SEVEN_BITS = {"reduce_range": True}
STYLES = {
    "symmetric": {"activation_type": I8, "per_channel": True, "extra_options": {"ActivationSymmetric": True}},
    "signed": {"activation_type": I8, "per_channel": True},
    "unsigned": {"activation_type": U8, "per_channel": True},
    "unsigned_weights": {"activation_type": U8, "weight_type": U8},
    "float_weights": {"activation_type": U8, "per_channel": True, "extra_options": {"AddQDQPairToWeight": True}},
    "operators": {"activation_type": U8, "per_channel": True, "quant_format": q.QuantFormat.QOperator} | SEVEN_BITS,
    "unsigned_operators": {"activation_type": U8, "weight_type": U8, "quant_format": q.QuantFormat.QOperator},
}


class Samples(q.CalibrationDataReader):
    def __init__(self, shape):
        self.left = list(np.random.default_rng(1).normal(0.3, 1, (4, *shape)).astype(np.float32))

    def get_next(self):
        return {"x": self.left.pop()} if self.left else None


def float_model(graph):
    """Gives seeded values to the weights, whose names say their shapes."""
    model(graph, "float.onnx")
    proto, random = onnx.load("float.onnx"), np.random.default_rng(0)
    for name in sorted(set(re.findall(r"\b[wb](?:_\d+)+", graph))):
        shape = [int(extent) for extent in name.split("_")[1:]]
        values = random.normal(0.1, 1, shape) / np.sqrt(np.prod(shape[1:]) if name[0] == "w" else 10)
        proto.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    onnx.save(proto, "float.onnx")
    return Path("float.onnx")


def layers_after_checking(shape, dtype=np.float32):
    """Compares the engine of quantised.onnx with ONNX Runtime, which is told to take each node as it is written."""
    x = np.random.default_rng(2).normal(0.3, 1, shape).astype(dtype)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    oracle, limit = ort.InferenceSession("quantised.onnx", options), 4e-3
    if dtype == np.float16:  # There ONNX Runtime departs from ONNX's own evaluator.
        oracle, limit = ReferenceEvaluator("quantised.onnx"), 1.5e-2
    (expected,) = oracle.run(None, {"x": x})
    small, large = ("x".join(map(str, each)) for each in (shape, np.where([d in (2, 17) for d in shape], 24, shape)))
    y = outputs(
        "--onnx=quantised.onnx",
        *(f"--minShapes=x:{small}", f"--optShapes=x:{small}", f"--maxShapes=x:{large}"),
        *(f"--loadInputs=x:{npy('x.npy', x, dtype)}", "--exportLayerInfo=layers.json", "--builderOptimizationLevel=0"),
    )["y"]
    # Where a value lies almost between two codes, either may be taken.
    assert np.linalg.norm(np.array(y, np.float32) - expected) <= limit * np.linalg.norm(expected.astype(np.float32))
    return json.loads(Path("layers.json").read_text())["Layers"]


def precisions_of_products(layers):
    products = [layer for layer in layers if layer["LayerType"].startswith(("conv", "matmul"))]
    return {layer["Precision"].replace("tf32", "f32") for layer in products}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("graph", "shape"), [(VISION, (2, 3, 17, 22)), (DENSE, (2, 17, 64))], ids=["vision", "dense"])
def test_a_statically_quantised_model_runs_on_integers(graph, shape, style):
    q.quantize_static(float_model(graph), "quantised.onnx", Samples(shape), **STYLES[style])
    layers = layers_after_checking(shape)
    assert precisions_of_products(layers) <= {"i8", "u8"}
    # Unsigned weights have zero points, which take a sum of the codes.
    stored = {tensor["Format/Datatype"] for layer in layers[:-1] for tensor in layer["Outputs"]}
    assert stored <= {"i8", "u8"} or STYLES[style].get("weight_type") == U8, stored


@pytest.mark.parametrize("style", ["symmetric", "operators"])
def test_other_quantised_operators_give_the_same_answers(style):
    options = {"extra_options": {"ForceQuantizeNoInputCheck": True}} | STYLES[style]
    q.quantize_static(float_model(GATES), "quantised.onnx", Samples((2, 8, 17, 6)), **options)
    assert precisions_of_products(layers_after_checking((2, 8, 17, 6))) & {"i8", "u8"}


@pytest.mark.parametrize(
    ("image", "convolution"),
    [
        ((2, 8, 17), 'Conv<auto_pad = "SAME_UPPER", strides = [3]>(x, w_16_8_6)'),
        ((2, 8, 17, 1), "Conv<pads = [4, 3, 0, 2], dilations = [3, 1]>(x, w_16_8_3_5)"),
        ((2, 8, 17, 3, 4), "Conv<pads = [1, 0, 1, 1, 2, 0], group = 4>(x, w_12_2_3_3_2)"),
    ],
    ids=["padded_by_size", "wider_than_the_image", "volume"],
)
def test_padding_stands_for_zero_whatever_the_zero_point(image, convolution):
    axes = ", ".join({2: "N", 17: "H"}.get(extent, str(extent)) for extent in image)
    graph = f"(float[{axes}] x) => (float[{', '.join('?' * len(image))}] y) {{ y = {convolution} }}"
    q.quantize_static(float_model(graph), "quantised.onnx", Samples(image), **STYLES["unsigned_weights"])
    assert precisions_of_products(layers_after_checking(image)) == {"u8"}


def test_a_model_in_fp16_multiplies_its_codes():
    original = onnx.load(float_model("(float16[N, H, 64] x) => (float16[N, H, 32] y) { y = MatMul(x, w_64_32) }"))
    weights = numpy_helper.to_array(original.graph.initializer[0]).astype(np.float16)
    original.graph.initializer[0].CopyFrom(numpy_helper.from_array(weights, "w_64_32"))
    samples = Samples((2, 17, 64))
    samples.left = [x.astype(np.float16) for x in samples.left]
    q.quantize_static(original, "quantised.onnx", samples, **STYLES["signed"])
    assert precisions_of_products(layers_after_checking((2, 17, 64), np.float16)) == {"i8"}


def test_a_model_in_fp8_keeps_its_weights_in_fp8():
    float_model("""(float[N, H, 64] x) => (float[N, H, 32] y) <float step = {0.011}, float fine = {0.002}> {
        codes = QuantizeLinear<output_dtype = 17>(x, step)
        rounded = DequantizeLinear(codes, step)
        weight_codes = QuantizeLinear<output_dtype = 17>(w_64_32, fine)
        weights = DequantizeLinear(weight_codes, fine)
        y = MatMul(rounded, weights)
    }""").rename("quantised.onnx")
    assert layers_after_checking((2, 17, 64))[-1]["Inputs"][0]["Dimensions"] == [2, 17, 64]
    assert "f8e4m3[64, 32]" in passes("--onnx=quantised.onnx", "--shapes=x:1x1x64", "--dumpLayerInfo").log


@pytest.mark.parametrize("weights", [I8, U8])
def test_a_dynamically_quantised_model_runs_on_integers(weights):
    q.quantize_dynamic(float_model(DENSE), "quantised.onnx", weight_type=weights, per_channel=True, **SEVEN_BITS)
    assert precisions_of_products(layers_after_checking((2, 17, 64))) == {"u8"}
