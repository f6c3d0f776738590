"""Corners of size arithmetic and of operators' definitions, where a plausible answer can be wrong."""

import numpy as np
import pytest

from onnx_folders import scaled, verify, write, write_with_answers

CORNERS = {
    "a tile count after a stride": (
        """(float[H, W] x) => (int64[1] y) <int64 one = {1}, int64 two = {2}, int64 four = {4}> {
            h = Shape<end = 1>(x)  w = Shape<start = 1>(x)
            rows = Div(h, two)  columns = Add(w, one)  pixels = Mul(rows, columns)  y = Div(pixels, four) }""",
        [{"H": 20, "W": 30}, {"H": 7, "W": 3}],
        "",
    ),
    "a causal mask over more keys than queries": (
        """(float[2, Q, 16] q, float[2, 5, 16] k, float[2, 5, 16] v) => (float[2, Q, 16] y) {
            y = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(q, k, v) }""",
        [{"Q": 3}, {"Q": 5}],
        "",
    ),
    "rotary tables wider than the part that turns": (
        """(float[1, 2, 3, 8] x, int64[1, 3] at, float[9, 4] c, float[9, 4] s) => (float[1, 2, 3, 8] y) {
            y = com.microsoft.RotaryEmbedding<rotary_embedding_dim = 4, num_heads = 2>(x, at, c, s) }""",
        [{"at": [[2, 3, 7]]}],
        "c s",
    ),
    "a mask of ends and starts": (
        """(float[B, 4, 8] x, float[8, 24] w, float[24] b, int32[M] mask) => (float[B, 4, 8] y) {
            y = com.microsoft.Attention<num_heads = 2>(x, w, b, mask) }""",
        [{"B": 2, "mask": [4, 3, 1, 0], "w": scaled(0.3)}, {"B": 2, "mask": [3, 1]}, {"B": 1, "mask": [3, 1]}],
        "w b",
    ),
    "a recurrence over an empty row": (
        """(float[3, 2, 5] x, float[1, 12, 5] w, float[1, 12, 4] r, int32[2] n, float[1, 2, 4] h)
        => (float[1, 2, 4] y) {
            all, y = GRU<hidden_size = 4>(x, w, r, "", n, h) }""",
        [{"n": [2, 0]}],
        "w r",
    ),
    "a computed zero in a new shape": (
        """(float[4, 6] x, float[N] like) => (float[A, B] y) <int64[1] rest = {-1}> {
            rows = Shape(like)  shape = Concat<axis = 0>(rows, rest)  y = Reshape(x, shape) }""",
        [{"N": 2}, {"N": 0}],
        "",
    ),
    "corners aligned while halving": (
        """(float[1, 1, 1, W] x) => (float[1, 1, 1, V] y) <float[4] by = {1, 1, 1, 0.5}> {
            y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, "", by) }""",
        [{"W": 8}, {"W": 7}],
        "",
    ),
    "rotary angles at late positions": (
        """(float[1, 4, 8] x, int64[1, 1, 4] at, float[1, 8, 1] rates, float[8, 8] w) => (float[1, 4, 8] y) {
            times = Cast<to = 1>(at)  across = MatMul(rates, times)  angles = Transpose<perm = [0, 2, 1]>(across)
            cosines = Cos(angles)  queries = MatMul(x, w)  y = Mul(queries, cosines) }""",
        [{"at": [[[6001, 6002, 6003, 6005]]], "rates": np.geomspace(1, 1e-3, 8).reshape(1, 8, 1)}],
        "rates w",
    ),
    "a window taller than its input": (
        """(float[1, 2, H, 6] x) => (float[1, 2, A, 3] y) {
            y = MaxPool<kernel_shape = [3, 2], strides = [3, 2]>(x) }""",
        [{"H": 2}, {"H": 3}, {"H": 7}],
        "",
    ),
    "unpooling into a larger shape": (
        """(float[1, 1, 2, 2] x, int64[1, 1, 2, 2] at) => (float[1, 1, 5, 5] y) <int64[4] shape = {1, 1, 5, 5}> {
            y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(x, at, shape) }""",
        [{"at": [[[[6, 8], [16, 18]]]]}],
        "",
    ),
}


@pytest.mark.parametrize("name", CORNERS)
def test_the_answer_is_onnx_runtimes(tmp_path, name):
    graph, data_sets, weights = CORNERS[name]
    verify(write(tmp_path, graph, *data_sets, weights=weights))


def test_a_causal_query_is_the_last_valid_key_of_a_static_cache(tmp_path):
    graph = """(float[1, 1, 1, 2] q, float[1, 1, 4, 2] k, float[1, 1, 4, 1] v, int64[1] n) => (float[1, 1, 1, 1] y) {
        y = Attention<is_causal = 1>(q, k, v, "", "", "", n) }"""
    level = {"q": np.zeros((1, 1, 1, 2)), "k": np.ones((1, 1, 4, 2)), "v": np.reshape([1, 2, 6, 50], (1, 1, 4, 1))}
    verify(write_with_answers(tmp_path, graph, level | {"n": [3], "y": [[[[3]]]]}, opset=24))


def test_a_batch_norm_marked_non_spatial_may_still_be_by_channel(tmp_path):
    graph = """(float[1, 2, 2] x, float[2] gain, float[2] zero, float[2] one) => (float[1, 2, 2] y) {
        y = BatchNormalization<spatial = 0, epsilon = 0.0>(x, gain, zero, zero, one) }"""
    given = {"x": np.ones((1, 2, 2)), "gain": [2, 3], "zero": [0, 0], "one": [1, 1], "y": [[[2, 2], [3, 3]]]}
    verify(write_with_answers(tmp_path, graph, given, opset=8))


def test_a_spectrum_keeps_its_quiet_frequencies_at_any_precision(tmp_path):
    graph = "(float[16, 256, 1] x) => (float[16, 256, 2] y) { y = DFT<axis = 1>(x) }"
    x = np.random.default_rng(0).normal(300, 30, (16, 256, 1)).astype("f")
    x -= x.mean(1, keepdims=True)
    y = np.fft.fft(x[..., 0].astype(float))
    verify(
        write_with_answers(tmp_path, graph, {"x": x, "y": np.stack([y.real, y.imag], -1)}, opset=17), ["--atol=0.01"]
    )
