"""What ONNX's node tests leave out, against ONNX Runtime: each engine serves several shapes with no profile."""

import numpy as np
import pytest

from onnx_folders import below, scaled

IMAGES = {"B": 1, "H": 9, "W": 12}, {"B": 3, "H": 16, "W": 7}
TOKENS = {"B": 1, "S": 1}, {"B": 3, "S": 7}

# ---- Windows


@pytest.mark.parametrize(
    "node, filters",
    [
        ("Conv<group = 8, pads = [1, 1, 1, 1]>", "8, 1, 3, 3"),
        ("Conv<group = 8, strides = [2, 2], pads = [2, 2, 2, 2]>", "16, 1, 5, 5"),
        ("Conv<group = 2, dilations = [2, 3], pads = [0, 1, 2, 3]>", "6, 4, 3, 2"),
        ('Conv<auto_pad = "SAME_UPPER", strides = [2, 3]>', "5, 8, 3, 4"),
        ('Conv<auto_pad = "SAME_LOWER", strides = [2, 1]>', "5, 8, 2, 2"),
        ("ConvTranspose<strides = [2, 2]>", "8, 4, 2, 2"),
        ("ConvTranspose<strides = [2, 3], pads = [1, 1, 1, 0], output_padding = [1, 2]>", "8, 3, 3, 4"),
        ("ConvTranspose<group = 4, strides = [2, 2], dilations = [2, 1]>", "8, 3, 3, 3"),
        ('ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER">', "8, 3, 3, 3"),
    ],
)
def test_convolutions(agree, node, filters):
    graph = f"(float[B, 8, H, W] x, float[{filters}] w) => (float[B, C, P, Q] y) {{ y = {node}(x, w) }}"
    agree(graph, *IMAGES, weights="w")


def test_convolutions_of_one_and_three_axes(agree):
    graph = """(float[B, 4, H] line, float[6, 4, 5] a, float[6, 2, 8] b, float[B, 4, 5, H, W] volume,
                float[6, 2, 3, 3, 2] c) => (float[B, 2, L] y, float[B, 6, P, Q, R] z) {
        down = Conv<strides = [2], pads = [2, 2]>(line, a)
        y = ConvTranspose<strides = [4], pads = [2, 2]>(down, b)
        z = Conv<group = 2, strides = [1, 2, 1], pads = [1, 0, 1, 1, 1, 0]>(volume, c)
    }"""
    agree(graph, *IMAGES, weights="a b c")


@pytest.mark.parametrize(
    "node",
    [
        "MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x)",
        "AveragePool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x)",
        'AveragePool<kernel_shape = [2, 3], strides = [2, 2], auto_pad = "SAME_UPPER", count_include_pad = 1>(x)',
        "LpPool<kernel_shape = [2, 3], p = 3>(x)",
        "GlobalLpPool(x)",
        'Pad<mode = "reflect">(x, pads)',
        'Pad<mode = "edge">(x, pads)',
        'Pad<mode = "wrap">(x, pads)',
        "MaxRoiPool<pooled_shape = [2, 3], spatial_scale = 0.5>(x, regions)",
        'Resize<mode = "nearest", nearest_mode = "floor", coordinate_transformation_mode = "asymmetric">(x, "", twice)',
        'Resize<mode = "nearest">(x, "", uneven)',
        'Resize<mode = "linear">(x, "", uneven)',
        'Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, "", twice)',
        'Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, "", growing)',
        'Resize<mode = "linear", antialias = 1>(x, "", uneven)',
        'Resize<mode = "cubic", exclude_outside = 1>(x, "", uneven)',
    ],
)
def test_images_of_any_size(agree, node):
    graph = f"""(float[B, 3, H, W] x) => (float[R, 3, P, Q] y)
    <int64[8] pads = {{0, 0, 2, 1, 0, 0, 3, 4}}, float[2, 5] regions = {{0, 1, 2, 9, 12, 0, 4, 0, 5, 7}},
     float[4] twice = {{1, 1, 2, 2}}, float[4] uneven = {{1, 1, 0.6, 1.7}}, float[4] growing = {{1, 1, 1.3, 2.5}}> {{
        y = {node}
    }}"""
    agree(graph, *IMAGES)


@pytest.mark.parametrize("opset, node", [(7, "Upsample<scales = [1.0, 1.0, 2.0, 3.0]>(x)"), (9, "Upsample(x, up)")])
def test_upsample(agree, opset, node):
    graph = f"(float[B, 3, H, W] x) => (float[B, 3, P, Q] y) <float[4] up = {{1, 1, 1.5, 2}}> {{ y = {node} }}"
    agree(graph, *IMAGES, opset=opset)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_opset_10(agree, mode):
    graph = f"""(float[B, 3, H, W] x) => (float[B, 3, P, Q] y) <float[4] factors = {{1, 1, 0.6, 1.7}}> {{
        y = Resize<mode = "{mode}">(x, factors)
    }}"""
    agree(graph, *IMAGES, opset=10)


# ---- Shapes


def test_shape_arithmetic_truncates_and_survives_floats(agree):
    graph = """(float[N] x) => (int64[1] quotient, int64[1] rest, int64[1] scaled, float[M] head, float[K] backwards)
    <int64[1] seven = {7}, int64[1] three = {3}, float[1] factor = {0.3}, int64[1] zero = {0}, int64[1] last = {-1},
     int64[1] back = {-2}, int64[1] beyond = {-9223372036854775807}> {
        n = Shape(x)
        moved = Sub(n, seven)
        quotient = Div(moved, three)
        rest = Mod(moved, three)
        real = Cast<to = 1>(n)
        product = Mul(real, factor)
        scaled = Cast<to = 7>(product)
        head = Slice(x, zero, moved)
        backwards = Slice(x, last, beyond, zero, back)
    }"""
    agree(graph, *({"N": n} for n in (0, 1, 2, 6, 7, 10, 30)))


def test_unknown_dimensions_broadcast_either_way(agree):
    graph = "(float[A, B] x, float[C, D] y) => (float[P, Q] z) { z = Sub(x, y) }"
    sizes = (1, 4, 3, 1), (3, 4, 3, 4), (3, 1, 1, 1), (0, 2, 1, 2)
    agree(graph, *(dict(zip("ABCD", each, strict=True)) for each in sizes))


def test_empty_tensors(agree):
    graph = """(float[M, K] a, float[K, 3] b) => (float[M, 3] product, float[1, K] sums, float[M, K] shares,
                                                  float[M, L] joined, int64[2, Z] places) <int64[1] rows = {0}> {
        product = MatMul(a, b)
        sums = ReduceSum(a, rows)
        shares = Softmax(a)
        joined = Concat<axis = 1>(a, product)
        places = NonZero(a)
    }"""
    agree(graph, {"M": 2, "K": 0}, {"M": 0, "K": 2}, {"M": 2, "K": 5})


@pytest.mark.parametrize(
    "equation, a, b, rank",
    [
        ("bhqd,bhkd->bhqk", "B, 2, S, 4", "B, 2, 5, 4", 4),
        ("...ij,jk", "B, S, 4", "4, 3", 3),
        ("bsd,bsd->b", "B, S, 4", "B, S, 4", 1),
        ("ii,bj->jib", "S, S", "B, 3", 3),
        ("abc,dcb->da", "B, S, 3", "2, 3, S", 2),
    ],
)
def test_einsum(agree, equation, a, b, rank):
    shape = ", ".join("PQRT"[:rank])
    agree(
        f'(float[{a}] a, float[{b}] b) => (float[{shape}] y) {{ y = Einsum<equation = "{equation}">(a, b) }}', *TOKENS
    )


def test_sizes_that_depend_on_data_feed_other_operators(agree):
    graph = """(int64[N] ids, float[N, 3] x) => (int64[U] distinct, int64[U] counts, float[K, 3] y, float[V] ramp)
    <int64 two = {2}, float start = {0.5}, float step = {0.75}> {
        distinct, "", "", counts = Unique<sorted = 0>(ids)
        wanted = Greater(ids, two)
        rows = Compress<axis = 0>(x, wanted)
        y = Softmax<axis = 0>(rows)
        most = ReduceMax<keepdims = 0>(ids)
        end = Cast<to = 1>(most)
        ramp = Range(start, end, step)
    }"""
    agree(graph, {"N": 12, "ids": below(6)}, {"N": 3, "ids": [0, 0, 0]}, {"N": 40, "ids": below(9)})


# ---- Control flow, sequences and functions


@pytest.mark.parametrize(
    "node, gates",
    [
        ('LSTM<hidden_size = 5, direction = "bidirectional", clip = 2.0>', 4),
        ('GRU<hidden_size = 5, direction = "bidirectional", linear_before_reset = 1>', 3),
        ('GRU<hidden_size = 5, direction = "bidirectional">', 3),
        ('RNN<hidden_size = 5, direction = "bidirectional", activations = ["Relu", "Tanh"]>', 1),
    ],
)
def test_recurrent_layers_with_ragged_lengths(agree, node, gates):
    graph = f"""(float[S, B, 3] x, float[2, {5 * gates}, 3] w, float[2, {5 * gates}, 5] r, float[2, {10 * gates}] b,
                 int32[B] lengths, float[2, B, 5] h) => (float[S, 2, B, 5] y, float[2, B, 5] last) {{
        y, last = {node}(x, w, r, b, lengths, h)
    }}"""
    first = {"S": 1, "B": 1, "lengths": [1], "r": scaled(0.3)}
    agree(graph, first, {"S": 6, "B": 3, "lengths": [6, 2, 4]}, weights="w r b")


def test_a_loop_grows_a_value_and_stacks_another(agree):
    graph = """(int64 trips, float[N, 2] x) => (float[M, 2] grown, float[T, 1, 2] sums)
    <bool yes = {1}, int64[1] rows = {0}> {
        grown, sums = Loop(trips, yes, x) <body = trip (int64 i, bool on, float[A, 2] old)
                                                    => (bool again, float[C, 2] new, float[1, 2] sum) {
            again = Identity(on)
            sum = ReduceSum(old, rows)
            new = Concat<axis = 0>(old, sum)
        }>
    }"""
    agree(graph, {"trips": 3, "N": 1}, {"trips": 1, "N": 4}, {"trips": 9, "N": 2})


def test_a_branch_inside_a_loop_reads_outer_values(agree):
    graph = """(int64 trips, float[N] x, float[N] step) => (float[N] y) <bool yes = {1}, int64 two = {2}> {
        y = Loop(trips, yes, x) <body = trip (int64 i, bool on, float[N] old) => (bool again, float[N] new) {
            again = Identity(on)
            parity = Mod(i, two)
            odd = Cast<to = 9>(parity)
            new = If(odd) <then_branch = a () => (float[N] p) { p = Mul(old, step) },
                           else_branch = b () => (float[N] q) { q = Add(old, x) }>
        }>
    }"""
    agree(graph, {"trips": 5, "N": 3}, {"trips": 0, "N": 2})


@pytest.mark.parametrize("piece", ["Gather(x, one)", "Slice(x, zero, one)"])
def test_a_loop_collects_a_sequence(agree, piece):
    """The second form's items differ in length, as when PyTorch scripts a list of slices."""
    graph = f"""(int64 trips, float[8, N] x) => (float[M, N] y) <bool yes = {{1}}, int64[1] zero = {{0}}> {{
        none = SequenceEmpty()
        all = Loop(trips, yes, none) <body = trip (int64 i, bool on, seq(float) old) => (bool again, seq(float) new) {{
            again = Identity(on)
            one = Unsqueeze(i, zero)
            piece = {piece}
            new = SequenceInsert(old, piece)
        }}>
        y = ConcatFromSequence<axis = 0>(all)
    }}"""
    agree(graph, {"trips": 5, "N": 3}, {"trips": 2, "N": 1})


def test_a_sequence_is_cut_at_places_given_at_run_time(agree):
    graph = """(float[2, N] x, int64[K] sizes, int64 which) => (float[2, M] piece, int64 count) {
        pieces = SplitToSequence<axis = 1>(x, sizes)
        piece = SequenceAt(pieces, which)
        count = SequenceLength(pieces)
    }"""
    agree(graph, {"N": 7, "sizes": [1, 4, 2], "which": 1}, {"N": 5, "sizes": [2, 3], "which": -1})


def test_local_functions_nest_and_pass_attributes(agree):
    graph = """(float[N] x) => (float[N] y) { y = local.Twice<slope = 0.25>(x) }
    <domain: "local", opset_import: ["" : 21, "local" : 1]>
    Twice <slope> (a) => (c) { b = local.Leak<alpha = @slope>(a)  c = local.Leak(b) }
    <domain: "local", opset_import: ["" : 21]>
    Leak <alpha: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }"""
    agree(graph, {"N": 9})


# ---- The fusions that ONNX Runtime's optimiser leaves in models


@pytest.mark.parametrize(
    "node",
    [
        "Gelu(x)",
        "BiasGelu(x, bias)",
        "FastGelu(x, bias)",
        "QuickGelu(x)",
        "FusedMatMul<transB = 1, alpha = 0.5>(x, skip)",
        "SkipLayerNormalization<epsilon = 0.001>(x, skip, gain, bias, bias)",
        "SkipSimplifiedLayerNormalization<epsilon = 0.001>(x, skip, gain)",
        "MultiHeadAttention<num_heads = 2>(x, skip, x, all_biases, mask)",
        "MultiHeadAttention<num_heads = 2, unidirectional = 1>(x, skip, x)",
        "Attention<num_heads = 4>(x, w, all_biases, mask)",
        "Attention<num_heads = 2, unidirectional = 1>(x, w, all_biases, lengths)",
        "RotaryEmbedding<num_heads = 2, rotary_embedding_dim = 8>(x, positions, cosines, sines)",
        "RotaryEmbedding<interleaved = 1>(x, positions, cosines, sines)",
        "MatMulNBits<K = 16, N = 5, bits = 4, block_size = 16>(x, codes, scales)",
    ],
)
def test_fused_operators(agree, node):
    graph = f"""(float[B, S, 16] x, float[B, S, 16] skip, int32[B, S] mask, int32[B] lengths, int64[B, S] positions,
                 float[16] gain, float[16] bias, float[16, 48] w, float[48] all_biases, float[9, 4] cosines,
                 float[9, 4] sines, uint8[5, 1, 8] codes, float[5] scales) => (float[B, S, D] y) {{
        y = com.microsoft.{node}
    }}"""
    data_sets = [
        {"B": len(lengths), "S": tokens, "lengths": lengths, "mask": np.arange(tokens) < np.reshape(lengths, (-1, 1))}
        | {"positions": below(9), "w": scaled(0.3)}
        for lengths, tokens in (([1], 1), ([7, 2, 5], 7))
    ]
    agree(graph, *data_sets, weights="gain bias w all_biases cosines sines codes scales")


def test_fused_embedding(agree):
    graph = """(int32[B, S] ids, int32[B, S] kinds, float[20, 8] words, float[9, 8] places, float[2, 8] segments,
                float[8] gain, float[8] bias, int32[B, S] mask) => (float[B, S, 8] y, int32[B] lengths) {
        y, lengths = com.microsoft.EmbedLayerNormalization(ids, kinds, words, places, segments, gain, bias, mask)
    }"""
    values = {"ids": below(20), "kinds": below(2), "mask": lambda _, shape: np.tri(*shape, 2)}
    agree(graph, *(sizes | values for sizes in TOKENS), weights="words places segments gain bias")


def test_grouped_attention_extends_its_cache(agree):
    graph = """(float[B, S, 64] q, float[B, S, 32] k, float[B, S, 32] v, float[B, 2, P, 16] old_k,
                float[B, 2, P, 16] old_v, int32[B] last, int32 total, float[12, 8] cosines, float[12, 8] sines)
    => (float[B, S, 64] y, float[B, 2, T, 16] new_k, float[B, 2, T, 16] new_v) {
        y, new_k, new_v = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1>(
            q, k, v, old_k, old_v, last, total, cosines, sines)
    }"""
    prompt = {"B": 2, "S": 5, "P": 0, "last": [4, 4], "total": 5}
    agree(graph, prompt, {"B": 2, "S": 1, "P": 5, "last": [5, 5], "total": 6}, weights="cosines sines")
    agree(graph, {"B": 2, "S": 1, "P": 9, "last": [2, 9], "total": 10}, weights="cosines sines")
    agree(graph, {"B": 1, "S": 6, "P": 4, "last": [9], "total": 10}, weights="cosines sines")


def test_dynamically_quantised_layers(agree):
    graph = """(float[B, S, 16] x, int8[16, 5] w) => (int32[B, S, 5] y) {
        codes, step, zero = DynamicQuantizeLinear(x)
        y = MatMulInteger(codes, w, zero)
    }"""
    agree(graph, *(sizes | {"w": below(60)} for sizes in TOKENS), weights="w")


@pytest.mark.parametrize("scales, window", [("2, 2", "pads = [1, 1, 1, 1]"), ("3, 1", "pads = [0, 2, 1, 0]")])
def test_a_convolution_after_upsampling(agree, scales, window):
    graph = f"""(float[B, 8, H, W] x, float[5, 8, 3, 3] w) => (float[B, 5, P, Q] y) <float[4] s = {{1, 1, {scales}}}> {{
        big = Resize<mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , s)
        y = Conv<{window}>(big, w) }}"""
    agree(graph, *IMAGES, weights="w")


@pytest.mark.parametrize("parts", ["big, lit", "lit, big, other", "big, lit, big"])
def test_a_pointwise_convolution_after_upsampling_and_concatenation(agree, parts):
    graph = f"""(float[B, 8, H, W] x, float[5, {8 * len(parts.split())}, 1, 1] w, float[5] b) => (float[B, 5, P, Q] y)
        <float[4] s = {{1, 1, 2, 3}}> {{
        big = Resize<mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , s)
        smooth = Resize<mode = "linear">(x, , s)
        lit = Relu(smooth)
        other = Sin(smooth)
        joined = Concat<axis = 1>({parts})
        y = Conv(joined, w, b) }}"""
    agree(graph, *IMAGES, weights="w b")


def test_padding_that_is_worked_out_in_floats(agree):
    graph = """(float[B, 8, H, W] x, float[8, 1, 5, 5] w) => (float[B, 8, P, Q] y)
        <float two = {2}, float three = {3}, float[2] none = {0, 0}> {
        sides = Shape<start = 2>(x) real = Cast<to = 1>(sides) halves = Div(real, two) steps = Ceil(halves)
        span = Mul(steps, two) reach = Add(span, three) total = Sub(reach, real)
        half = Div(total, two) before = Floor(half) after = Sub(total, before)
        all = Concat<axis = 0>(none, before, none, after) pads = Cast<to = 7>(all)
        padded = Pad(x, pads) y = Conv<group = 8, strides = [2, 2]>(padded, w) }"""
    agree(graph, *IMAGES, weights="w")
