"""TensorRT's stock plugins, against ONNX's operators or the plugins' documented formulas."""

import numpy as np
import pytest

from onnx_folders import check, write_with_answers

CONSTANTS = """float[2, 4] boxes = {1, 1, 5, 4, 0.5, 2, 6, 5.5}, int64[2] images = {0, 1}, float step = {0.125},
    float[4] gain = {1, 2, 3, 4}, float[4] shift = {0, 1, 0, -1}, float[1] zero = {0}"""
WEIGHTS = "scales = [1.0, 2.0, 3.0, 4.0], bias = [0.0, 1.0, 0.0, -1.0]"


@pytest.mark.parametrize(
    "inputs, plugin, plain",
    [
        (
            "float[2, 3, 6, 7] x",
            """y = trt.ROIAlign_TRT<output_height = [2], output_width = 3, sampling_ratio = 2, spatial_scale = 1,
                plugin_version = "1">(x, boxes, images)""",
            "y = RoiAlign<output_height = 2, output_width = 3, sampling_ratio = 2>(x, boxes, images)",
        ),
        (
            "float[2, 4, 5, 5] x, float[2, 36, 3, 3] offsets, float[2, 18, 3, 3] mask, float[6, 4, 3, 3] w",
            "y = ModulatedDeformConv2d<stride = [2, 2], padding = [1, 1], deformable_group = 2>(x, offsets, mask, w)",
            'y = DeformConv<strides = [2, 2], pads = [1, 1, 1, 1], offset_group = 2>(x, w, offsets, "", mask)',
        ),
        (
            "float[2, 4, 5, 5] x",
            f"y = InstanceNormalization_TRT<{WEIGHTS}, relu = 1, alpha = 0.1>(x)",
            "n = InstanceNormalization(x, gain, shift) y = LeakyRelu<alpha = 0.1>(n)",
        ),
        (
            "float[2, 4, 5, 5] x",
            "y = GroupNormalizationPlugin<num_groups = 2, eps = 0.01>(x, gain, shift)",
            "y = GroupNormalization<num_groups = 2, epsilon = 0.01>(x, gain, shift)",
        ),
        (
            "float[2, 3, 4] x, float[2, 3, 4] skip",
            """y = CustomSkipLayerNormPluginDynamic<ld = 4, gamma = [1.0, 2.0, 3.0, 4.0],
                beta = [0.0, 1.0, 0.0, -1.0]>(x, skip)""",
            "s = Add(x, skip) y = LayerNormalization<epsilon = 1e-12>(s, gain, shift)",
        ),
        (
            "float[2, 16] x",
            "q = trt.TRT_FP8QuantizeLinear(x, step) y = trt.TRT_FP8DequantizeLinear(q, step)",
            "z = Cast<to = 17>(zero) q = QuantizeLinear(x, step, z) y = DequantizeLinear(q, step)",
        ),
        (
            "float[4, 6] x",
            "q = trt.TRT_INT4QuantizeLinear(x, gain) y = trt.TRT_INT4DequantizeLinear(q, gain)",
            "q = QuantizeLinear<axis = 0, output_dtype = 22>(x, gain) y = DequantizeLinear<axis = 0>(q, gain)",
        ),
    ],
)
def test_plugins_that_onnx_has_operators_for(same_as, inputs, plugin, plain):
    same_as(inputs, plugin, plain, CONSTANTS)


def test_deformable_attention_samples_every_level(tmp_path):
    graph = """(float[1, 6, 1, 1] x, float[1, 2, 1, 2, 1, 2] places, float[1, 2, 1, 2, 1] weights)
        => (float[1, 2, 1, 1] y)
        <int32[2, 2] planes = {2, 2, 1, 2}, int32[2] starts = {0, 4}> {
        y = MultiscaleDeformableAttnPlugin_TRT(x, planes, starts, places, weights)
    }"""
    # The middles of both planes; then a corner, which is three quarters padding, and the centre of the last pixel.
    data = {
        "x": [1, 2, 3, 4, 10, 20],
        "places": [0.5, 0.5, 0.5, 0.5, 1, 0, 0.75, 0.5],
        "weights": [1, 2, 4, 1],
        "y": [32.5, 22],
    }
    shapes = {"x": (1, 6, 1, 1), "places": (1, 2, 1, 2, 1, 2), "weights": (1, 2, 1, 2, 1), "y": (1, 2, 1, 1)}
    check(write_with_answers(tmp_path, graph, {name: np.reshape(data[name], shapes[name]) for name in data}))


def test_pillars_past_the_count_are_left_out(tmp_path):
    graph = """(float[1, 3, 1] x, int32[1, 3, 4] places, int32[1] count) => (float[1, 1, 2, 2] y) {
        y = PillarScatterPlugin<dense_shape = [2, 2]>(x, places, count)
    }"""
    places = [[[0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]]]
    check(
        write_with_answers(
            tmp_path, graph, {"x": [[[5], [6], [7]]], "places": places, "count": [2], "y": [[[[0, 6], [5, 0]]]]}
        )
    )


def test_crops_of_each_image(tmp_path):
    graph = """(float[2, 1, 2, 2] x, float[2, 1, 4, 1] boxes) => (float[2, 1, 1, 1, 2] y) {
        y = CropAndResizeDynamic<crop_height = 1, crop_width = 2>(x, boxes)
    }"""
    data = {"x": np.arange(8).reshape(2, 1, 2, 2), "boxes": np.reshape([0, 0, 1, 1, 1, 0, 1, 0.5], (2, 1, 4, 1))}
    check(write_with_answers(tmp_path, graph, data | {"y": np.reshape([1, 2, 6, 6.5], (2, 1, 1, 1, 2))}))


BOXES = np.array([[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.6], [0.6, 0.6, 1.2, 1]])
SCORES = [[[0.9, 0.1], [0.8, 0.7], [0.6, 0.2]]]


def test_batched_nms_keeps_the_best_of_each_class(tmp_path):
    graph = """(float[B, 3, 1, 4] boxes, float[B, 3, 2] scores)
        => (int32[B, 1] n, float[B, 4, 4] b, float[B, 4] s, float[B, 4] c) {
        n, b, s, c = BatchedNMSDynamic_TRT<shareLocation = 1, numClasses = 2, backgroundLabelId = -1, topK = 10,
            keepTopK = 4,
                                           scoreThreshold = 0.2, iouThreshold = 0.5>(boxes, scores)
    }"""
    kept = {"n": [[3]], "b": [[*BOXES.clip(0, 1), [0] * 4]], "s": [[0.9, 0.7, 0.6, 0]], "c": [[0, 1, 0, -1]]}
    check(write_with_answers(tmp_path, graph, {"boxes": BOXES[None, :, None], "scores": SCORES} | kept))


def test_numbers_may_be_lists_of_one(tmp_path):
    graph = """(float[B, 3, 4] boxes, float[B, 3, 2] scores)
        => (int32[B, 1] n, float[B, 2, 4] b, float[B, 2] s, int32[B, 2] c) {
        n, b, s, c = TRT.EfficientNMS_TRT<background_class = [1], box_coding = [0], max_output_boxes = 2>(boxes, scores)
    }"""
    kept = {"n": [[2]], "b": [BOXES[::2]], "s": [[0.9, 0.6]], "c": [[0, 0]]}
    check(write_with_answers(tmp_path, graph, {"boxes": [BOXES], "scores": SCORES} | kept))
