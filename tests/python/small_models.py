"""Models small enough to work out by hand."""

import numpy as np
import onnx.parser

import onnx

DENSE = """(float[N, 2] x) => (float[N, 3] y, int64[N] best) <float[2, 3] w = {1, 2, 3, -4, 5, 1}> {
    y = MatMul(x, w)
    best = ArgMax<axis = 1, keepdims = 0>(y)
}"""
WEIGHTS = np.array([[1, 2, 3], [-4, 5, 1]], np.float32)
LOOKUP = "(int64[N] ids) => (float[N] y) <float[3] table = {10, 20, 30}> { y = Gather(table, ids) }"
POSITIVES = "(float[N] x) => (float[K] y) <float zero = {0}> { keep = Greater(x, zero) y = Compress(x, keep) }"
RUNNING_SUM = "(float[T] x) => (float[T] y) <int64 axis = {0}> { y = CumSum(x, axis) }"
SLOW = """(int64 trips) => (float y) <float x = {1}> { y = Loop(trips, "", x) <body = b (int64 i, bool go, float a)
    => (bool again, float next) { again = Identity(go) next = Cos(a) }> }"""


def model(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {graph}')


def saved(graph, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model(graph), file)
    return file


def rows(count, seed=0):
    return np.random.default_rng(seed).integers(-9, 9, (count, 2)).astype(np.float32)
