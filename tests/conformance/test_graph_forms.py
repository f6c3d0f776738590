"""Graphs as exporters write them: out of order, with open ranks, and with sequences of any length."""

import numpy as np
import pytest

from onnx_folders import below, check, ingotexec, write


def test_nodes_in_any_order(agree):
    agree(
        """(float[N] x, bool flag) => (float[N] y) {
        y = If(flag) <then_branch = a () => (float[N] t) { t = Neg(late) },
                      else_branch = b () => (float[N] e) { e = Identity(early) }>
        late = Add(early, early)
        early = Sin(x)
    }""",
        {"N": 3, "flag": True},
        {"N": 2, "flag": False},
    )


def test_an_input_takes_its_rank_from_the_shape_that_is_given(tmp_path):
    write(
        tmp_path,
        "(float[] x, float[4, 3] w) => (float[] y) { y = MatMul(x, w) }",
        {"x": np.ones((5, 2, 4))},
        weights="w",
    )
    check(tmp_path)
    assert "5x2x3" in ingotexec(f"--onnx={tmp_path}/model.onnx", "--shapes=x:5x2x4", "--dumpOutput", "--duration=0")


def test_one_name_for_the_lengths_of_two_caches(agree):
    agree(
        """(float[B, 2, L, 4] own, float[B, 2, L, 4] cross, float[B, 2, 1, 4] x)
            => (float[B, 2, M, 4] grown, float[B, 2, N, 4] y) {
        grown = Concat<axis = -2>(own, x)
        y = Mul(cross, x)
    }""",
        *({"B": 1, "own": np.ones((1, 2, held, 4)), "cross": np.ones((1, 2, 9, 4))} for held in (0, 3)),
    )


SQUEEZE_IF = """shape = Shape(x)
    extent = Gather(shape, axis)
    is_one = Equal(extent, one)
    s = If(is_one) <then_branch = a () => (float[] t) { t = Squeeze(x, axis) },
                    else_branch = b () => (float[] e) { e = Identity(x) }>"""


@pytest.mark.parametrize("squeeze", [SQUEEZE_IF, "s = Squeeze(x)"], ids=["if", "squeeze"])
@pytest.mark.parametrize(
    "rest",
    [
        "y = Identity(s)",
        "h = MatMul(s, w) y = Softmax(h)",
        "h = Relu(s) y = Reshape(h, flat)",
        "dims = Shape(s) zeros = ConstantOfShape(dims) y = Add(zeros, s)",
        "dims = Shape(s) first = Gather(dims, axis) y = ConstantOfShape(first)",
    ],
)
def test_a_rank_that_depends_on_a_size(agree, squeeze, rest):
    constants = "int64[1] axis = {1}, int64[1] one = {1}, int64[1] flat = {-1}"
    graph = f"(float[2, N, 4] x, float[4, 3] w) => (float[] y) <{constants}> {{ {squeeze} {rest} }}"
    agree(graph, {"N": 1}, {"N": 5}, {"N": 1}, weights="w")


def test_a_rank_that_only_one_branch_can_go_on_from(agree):
    constants = "int64[1] axis = {1}, int64[1] one = {1}"
    agree(
        f"(float[2, N, 4] x, float[4, 3] w) => (float[2, 3] y) <{constants}> {{ {SQUEEZE_IF} y = Gemm(s, w) }}",
        {"N": 1},
        weights="w",
    )


def test_branches_of_different_ranks_under_a_flag(agree):
    graph = """(float[N, 3] x, bool flag) => (float[] y) {
        y = If(flag) <then_branch = a () => (float t) { t = ReduceSum<keepdims = 0>(x) },
                      else_branch = b () => (float[N, 3] e) { e = Neg(x) }>
    }"""
    agree(graph, {"N": 2, "flag": True}, {"N": 1, "flag": False})


def test_squeezing_what_was_found(agree):
    graph = """(float[4] x) => (float[K, 1] y) <int64[2] column = {-1, 1}> {
        found = NonZero(x)
        ids = Squeeze(found)
        picked = Gather(x, ids)
        y = Reshape(picked, column)
    }"""
    agree(graph, {"x": [1, 0, 2, 3]}, {"x": [0, 0, 7, 0]}, {"x": [0, 0, 0, 0]})


@pytest.mark.parametrize(
    "use",
    [
        "y = SequenceAt(pieces, last)",
        "y = ConcatFromSequence<axis = 1>(pieces)",
        """fewer = SequenceErase(pieces, zero) more = SequenceInsert(fewer, x, zero)
            y = ConcatFromSequence<axis = 1>(more)""",
        "fewer = SequenceErase(pieces) y = ConcatFromSequence<axis = 2>(fewer)",
        "fewer = SequenceErase(pieces) y = ConcatFromSequence<axis = 2, new_axis = 1>(fewer)",
    ],
)
def test_a_split_with_a_short_last_piece(agree, use):
    graph = f"""(float[B, N, 3] x) => (float[] y) <int64 size = {{4}}, int64 zero = {{0}}, int64 last = {{-1}}> {{
        pieces = SplitToSequence<axis = 1>(x, size) {use}
    }}"""
    agree(graph, {"B": 2, "N": 8}, {"B": 1, "N": 11})


def test_a_list_that_grows_on_some_trips_by_items_of_any_size(agree):
    graph = """(int64[N] sizes) => (seq(float[A, B]) y) <bool yes = {1}, int64 zero = {0}, int64[1] two = {2}> {
        trips = Size(sizes)
        none = SequenceEmpty()
        y = Loop(trips, yes, none) <body = trip (int64 i, bool go, seq(float[]) list) => (bool on, seq(float[]) next) {
            size = Gather(sizes, i)
            is_blank = Equal(size, zero)
            next = If(is_blank) <then_branch = a () => (seq(float[]) same) { same = Identity(list) },
                                 else_branch = b () => (seq(float[]) longer) {
                shape = Expand(size, two)
                real = Cast<to = 1>(i)
                item = Expand(real, shape)
                longer = SequenceInsert(list, item)
            }>
            on = Identity(go)
        }>
    }"""
    agree(graph, {"sizes": [2, 0, 3, 1]}, {"sizes": [0, 4]})


def test_sequences_go_in_and_out(agree):
    graph = """(seq(float[H, W]) images, float[1, 1] gain) => (seq(float[H, W]) y, int64 count) {
        y = SequenceMap(images, gain) <body = each (float[H, W] image, float[1, 1] factor)
            => (float[H, W] z) { z = Mul(image, factor) }>
        count = SequenceLength(images)
    }"""
    lists = [(2, 3), (4, 1), (0, 2)], [(5, 5)]
    agree(graph, *({"images": [np.arange(h * w, dtype="f").reshape(h, w) for h, w in each]} for each in lists))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_loop_that_only_appends(agree, axis):
    graph = f"""(float[2, 2] x, int64[N] counts) => (float[A, B] y)
        <bool yes = {{1}}, int64[1] zero = {{0}}, int64[1] axis = {{{axis}}}> {{
        trips = Size(counts)
        y = Loop(trips, yes, x) <body = trip (int64 i, bool go, float[A, B] so_far) => (bool on, float[C, D] longer) {{
            count = Gather(counts, i)
            end = Unsqueeze(count, zero)
            piece = Slice(x, zero, end, axis)
            longer = Concat<axis = {axis}>(so_far, piece)
            on = Identity(go)
        }}>
    }}"""
    agree(graph, *({"N": trips, "counts": below(3)} for trips in (0, 1, 40)))


@pytest.mark.parametrize(
    "node",
    [
        "Affine<alpha = 2.0, beta = 0.5>",
        "Crop<border = [1, 2, 0, 1]>",
        "Crop<border = [1, 2, 0, 0], scale = [2, 3]>",
        "ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0]>",
        "MeanVarianceNormalization<across_channels = 1, normalize_variance = 0>",
        "ParametricSoftplus<alpha = 2.0, beta = 0.5>",
        "Scale<scale = 3.0>",
        "ScaledTanh<alpha = 2.0, beta = 0.5>",
    ],
)
def test_operators_that_were_dropped(agree, node):
    agree(f"(float[B, 3, H, 6] x) => (float[] y) {{ y = {node}(x) }}", {"B": 1, "H": 5}, {"B": 2, "H": 7}, opset=8)


def test_batch_norm_in_training_before_opset_14(agree):
    graph = """(float[B, 3, 4] x, float[3] g, float[3] b, float[3] m, float[3] v)
        => (float[B, 3, 4] y, float[3] m2, float[3] v2, float[3] m3, float[3] v3) {
        y, m2, v2, m3, v3 = BatchNormalization<momentum = 0.8>(x, g, b, m, v)
    }"""
    agree(graph, {"B": 5}, opset=9)


def test_skips_that_are_cropped_to_fit(agree):
    blocks = "".join(
        f"""c{i} = Conv<dilations = [{2**i}]>(x{i}, w) length{i} = Shape<start = 2>(c{i}) from{i} = Neg(length{i})
            skip{i} = Slice(x{i}, from{i}, end, axis) x{i + 1} = Add(c{i}, skip{i}) """
        for i in range(8)
    )
    constants = f"int64[1] end = {{{2**63 - 1}}}, int64[1] axis = {{2}}"
    graph = f"(float[1, 2, T] x0, float[2, 2, 2] w) => (x8) <{constants}> {{ {blocks} }}"
    agree(graph, {"T": 256}, {"T": 300}, weights="w", tolerance=1e-3)


def test_many_dimensions_that_may_each_broadcast(tmp_path):
    inputs = ", ".join(f"float[N{i}] x{i}" for i in range(30))
    graph = f"({inputs}) => (s30) {{ s0 = Neg(x0) {''.join(f's{i + 1} = Max(s{i}, x{i}) ' for i in range(30))} }}"
    check(write(tmp_path, graph, *({f"N{i}": 5 if i % 7 == k else 1 for i in range(30)} for k in (0, 6, 7))))
    fixed = ingotexec(f"--onnx={tmp_path}/model.onnx", "--shapes=*:5", "--skipInference", "--dumpLayerInfo")
    assert "bind_dims" not in fixed
