"""Which graphs are proved to keep their rows apart. Each verdict is checked by running rows together and alone."""

import numpy as np
import pytest

import ingot
from small_models import model

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}, int64[1] third = {2},
    int64[1] last = {-1}, int64[1] beyond = {-999}, int64[1] four = {4}, float ten = {10}, float[1] fill = {3},
    float[4, 4] w = {1, 2, 3, 4, -4, 5, 1, 0, 2, 2, -1, 3, 0, 1, 0, -2}, int64[3] own = {-1, 4, 4}>"""
SIZE = "n = Shape<end = 1>(x) count = Squeeze(n) numbers = Range(zero, count, one)"
MERGE = "flat = Constant<value_ints = [-1, 4]>() merged = Reshape(x, flat)"
MERGE_INNERMOST = "flat = Constant<value_ints = [-1, 4]>() t = Transpose<perm = [1, 0, 2]>(x) merged = Reshape(t, flat)"
ATTEND = "k = Transpose<perm = [0, 2, 1]>({0}) s = MatMul({0}, k) p = Softmax(s) {1} = MatMul(p, {0})"
SWAP = "{1} = Transpose<perm = [1, 0, 2]>({0})"
LOOP = """trips = Constant<value_int = 3>() y = Loop(trips, "", x) <body = b (int64 i, bool go, float[N, 4, 4] a)
    => (bool again, float[N, 4, 4] next) {{ again = Identity(go) {0} next = Add(z, x) }}>"""
BRANCH = """y = If(c) <then_branch = a () => (float[N, 4, 4] p) {{ {0} }},
    else_branch = b () => (float[N, 4, 4] q) {{ q = Neg(x) }}>"""
LSTM = """shape = Constant<value_ints = [1, 4, 4]>() wi = Reshape(w, shape) wr = Slice(wi, first, second, third)
    h = LSTM<hidden_size = 1>({0}, wi, wr) {1} = Squeeze(h, second)"""

# Each takes x [N, 4, 4], and gives y.
INDEPENDENT = {
    "product": "y = MatMul(x, w)",
    "scaled_by_own_largest": "m = ReduceMax(x, second) d = Max(m, ten) y = Div(x, d)",
    "merged_and_split": f"{MERGE} p = MatMul(merged, w) y = Reshape(p, own)",
    "merged_innermost": f"""{MERGE_INNERMOST} p = Softmax(merged) s = Shape(t) u = Reshape(p, s)
        {SWAP.format("u", "y")}""",
    "attention": ATTEND.format("x", "y"),
    "class_token": f"""{SIZE} s = Concat<axis = 0>(n, second, four) token = Expand(fill, s)
        y = Concat<axis = 1>(token, x)""",
    "convolution": """k = Unsqueeze(w, third) c = Conv<pads = [1, 1]>(x, k) p = MaxPool<kernel_shape = [2]>(c)
        y = LayerNormalization(p, fill)""",
    "top_two": "y, places = TopK(x, third)",
    "own_indices": "i = ArgMax<axis = 1>(x) y = GatherElements<axis = 1>(x, i)",
    "own_scatter": "i = ArgMax<axis = 1>(x) u = ReduceMin(x, second) y = ScatterElements<axis = 1>(x, i, u)",
    "rows_by_number": f"{SIZE} i = Unsqueeze(numbers, second) y = GatherND(x, i)",
    "running_sum_within_a_row": "y = CumSum(x, one)",
    "recurrent": f"{SWAP.format('x', 't')} {LSTM.format('t', 'u')} {SWAP.format('u', 'y')}",
    "loop": LOOP.format("z = Softmax(a)"),
}
DEPENDENT = {
    "scaled_by_the_largest": "a = Abs(x) m = ReduceMax(a) d = Max(m, ten) y = Div(x, d)",
    "softmax_over_rows": "y = Softmax<axis = 0>(x)",
    "running_sum": "y = CumSum(x, zero)",
    "reversed": "y = Slice(x, last, beyond, first, last)",
    "sorted_rows": "n = Shape<end = 1>(x) y, places = TopK<axis = 0>(x, n)",
    "first_row": "r = Gather(x, zero) y = Sub(x, r)",
    "previous_row": f"{SIZE} i = Sub(numbers, one) y = Gather(x, i)",
    "row_chosen_by_data": "f = Flatten(x) b = ArgMax<axis = 1, keepdims = 0>(f) i = Min(b, zero) y = Gather(x, i)",
    "batch_size": f"{SIZE} f = Cast<to = 1>(count) y = Div(x, f)",
    "row_number": f"{SIZE} y = Cast<to = 1>(numbers)",
    "split_in_another_order": f"{MERGE_INNERMOST} y = Reshape(merged, own)",
    "merged_in_two_orders": f"{MERGE_INNERMOST} other = Reshape(x, flat) s = Add(merged, other) y = Reshape(s, own)",
    "attention_over_rows": f"{SWAP.format('x', 't')} {ATTEND.format('t', 'u')} {SWAP.format('u', 'y')}",
    "pool_over_rows": """t = Transpose<perm = [2, 1, 0]>(x) p = AveragePool<kernel_shape = [3], pads = [1, 1]>(t)
        y = Transpose<perm = [2, 1, 0]>(p)""",
    "recurrent_over_rows": LSTM.format("x", "y"),
    "one_scale_for_all_codes": "q, scale, point = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, point)",
    "loop": LOOP.format("z = Softmax<axis = 0>(a)"),
    "trips_by_batch_size": LOOP.format("z = Add(a, a)")
    .replace("trips = Constant<value_int = 3>()", SIZE)
    .replace("trips", "count"),
    "branch_by_data": f"m = ReduceMax<keepdims = 0>(x) c = Greater(m, ten) {BRANCH.format('p = Abs(x)')}",
    "branch_by_batch_size": f"{SIZE} c = Greater(count, one) {BRANCH.format('p = Abs(x)')}",
}


def build(nodes, inputs="float[N, 4, 4] x"):
    graph = model(f"({inputs}) => (float y) {CONSTANTS} {{ {nodes} }}")
    graph.graph.output[0].type.tensor_type.ClearField("shape")
    return ingot.Engine.build(graph, effort=0)


def gives_each_row_its_own(engine):
    x = np.random.default_rng(0).normal(size=(3, 4, 4)).astype(np.float32)
    x[1] *= 20
    run = engine.context().run
    alone = np.concatenate([run({"x": row[None]})["y"] for row in x])
    return np.allclose(run({"x": x})["y"], alone, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_are_proved(name):
    engine = build(INDEPENDENT[name])
    assert engine.rows_are_independent and gives_each_row_its_own(engine)


@pytest.mark.parametrize("name", DEPENDENT)
def test_dependent_rows_are_not(name):
    engine = build(DEPENDENT[name])
    assert not engine.rows_are_independent and not gives_each_row_its_own(engine)


@pytest.mark.parametrize(("then", "verdict"), [("p = Abs(x)", True), ("p = CumSum(x, zero)", False)])
def test_both_branches_must_keep_rows_apart(then, verdict):
    nodes = f"length = Shape<start = 1, end = 2>(x) c = Greater(length, four) {BRANCH.format(then)}"
    assert build(nodes.replace("N, 4, 4", "N, S, 4"), "float[N, S, 4] x").rows_are_independent == verdict


@pytest.mark.parametrize(
    ("inputs", "nodes", "verdict"),
    [
        ("float[A, 4] x, float[B, 4] z", "y = Add(x, z)", True),
        ("float[N, 4] x, float[4] z", "y = Add(x, z)", False),
        ("float[N, N] x, float[N, 4] z", "y = MatMul(x, z)", False),
        ("float[2, 4] x", "y = Neg(x)", False),
        ("float[N, 4] x", "y = Transpose(x)", False),
        ("float[N, 4] x", "y = Reshape(x, last)", False),
        ("float[N] x", "keep = Greater(x, ten) y = Compress(x, keep)", False),
        ("float[N, 4] x", "y = RandomNormalLike(x)", False),
    ],
)
def test_every_input_and_output_must_have_one_row_for_each(inputs, nodes, verdict):
    assert build(nodes, inputs).rows_are_independent == verdict
