"""Faults that users of inference engines report, each run through ingotexec from one saved engine."""

import numpy as np

from onnx_folders import scaled, verify, write

EXACT = ("--atol=0", "--rtol=0")


def test_a_spelled_out_layer_norm_does_not_overflow_in_fp16(tmp_path):
    graph = """(float[B, S, 64] x, float[64] gain, float[64] bias) => (float[B, S, 64] y)
    <float two = {2}, float epsilon = {1e-12}> {
        mean = ReduceMean<axes = [-1]>(x)
        offsets = Sub(x, mean)
        squares = Pow(offsets, two)
        variance = ReduceMean<axes = [-1]>(squares)
        padded = Add(variance, epsilon)
        deviation = Sqrt(padded)
        normal = Div(offsets, deviation)
        gained = Mul(normal, gain)
        y = Add(gained, bias)
    }"""
    data_sets = {"B": 1, "S": 4, "x": scaled(600)}, {"B": 3, "S": 7, "x": scaled(2000)}
    write(tmp_path, graph, *data_sets, weights="gain bias", opset=13)
    verify(tmp_path)


def test_a_mask_beyond_the_range_of_fp16_hides_keys_and_even_whole_rows(tmp_path):
    graph = """(float[B, S, 16] q, float[B, S, 16] k, float[B, S, 16] v, float[B, 1, S] keep) => (float[B, S, 16] y)
    <float scale = {0.25}, float one = {1}, float lowest = {-3.4028234e38}> {
        keys = Transpose<perm = [0, 2, 1]>(k)
        dots = MatMul(q, keys)
        scores = Mul(dots, scale)
        hide = Sub(one, keep)
        bias = Mul(hide, lowest)
        biased = Add(scores, bias)
        shares = Softmax(biased)
        y = MatMul(shares, v)
    }"""
    data_sets = [
        {"B": len(lengths), "S": tokens, "keep": np.arange(tokens) < np.reshape(lengths, (-1, 1, 1))}
        for lengths, tokens in (([5], 8), ([11, 0, 3], 11))
    ]
    write(tmp_path, graph, *data_sets)
    verify(tmp_path)


def test_int64_keeps_all_its_bits(tmp_path):
    graph = """(int64[N] ids) => (int64[N] moved, bool[N] large, int64[M] rest)
    <int64 step = {1099511627779}, int64 bound = {4294967296}, int64[1] one = {1},
     int64[1] end = {9223372036854775807}> {
        moved = Add(ids, step)
        large = Greater(ids, bound)
        rest = Slice(ids, one, end)
    }"""
    edges = {"ids": [2**31 - 1, 2**31, 2**32 + 5, -(2**31) - 1, 2**53 + 1]}
    anywhere = {"N": 9, "ids": lambda generator, shape: generator.integers(-(2**60), 2**60, shape)}
    verify(write(tmp_path, graph, edges, anywhere), tolerance=EXACT)


def test_uint8_and_bool_pass_through_data_movement(tmp_path):
    graph = """(uint8[2, 4, 5, 3] image, bool[4, 5] mask) => (float[2, 3, 4, 5] y, bool[2, 3, 4, 5] shown)
    <int64[4] order = {-1, 2, 1, 0}, int64[4] shape = {2, 3, 4, 5}, float blank = {-1}> {
        channels = Transpose<perm = [0, 3, 1, 2]>(image)
        real = Cast<to = 1>(channels)
        upside_down = Gather(mask, order)
        shown = Expand(upside_down, shape)
        y = Where(shown, real, blank)
    }"""
    verify(write(tmp_path, graph), tolerance=EXACT)


def test_external_weights_are_read_beside_the_model_at_their_offsets(tmp_path):
    graph = """(float[2, 32] x, float[32, 32] a, float[32, 32] b) => (float[2, 32] y) {
        h = MatMul(x, a)
        y = MatMul(h, b)
    }"""
    small = {"a": scaled(0.2), "b": scaled(0.2)}
    write(tmp_path, graph, small, weights="a b", save_as_external_data=True, location="weights.bin")
    assert (tmp_path / "weights.bin").stat().st_size >= 2 * 32 * 32 * 4
    verify(tmp_path)


def test_branches_differ_in_shape(tmp_path):
    graph = """(bool twice, float[2, 3] x) => (float[R, 3] y) {
        y = If(twice) <
            then_branch = a () => (float[4, 3] both) { both = Concat<axis = 0>(x, x) },
            else_branch = b () => (float[1, 3] top) { top = ReduceMax<axes = [0]>(x) }>
    }"""
    verify(write(tmp_path, graph, {"twice": True}, {"twice": False}, opset=17), tolerance=EXACT)


def test_a_while_loop_stops_on_its_condition_or_never_starts(tmp_path):
    graph = """(float[N] x) => (float[N] y, int64 trips)
    <float step = {1}, float limit = {20}, int64 zero = {0}, int64 one = {1}> {
        total = ReduceSum<keepdims = 0>(x)
        start = Less(total, limit)
        y, trips = Loop("", start, x, zero) <body = trip (int64 i, bool on, float[N] old, int64 done)
                                                      => (bool again, float[N] new, int64 counted) {
            new = Add(old, step)
            counted = Add(done, one)
            sum = ReduceSum<keepdims = 0>(new)
            again = Less(sum, limit)
        }>
    }"""
    verify(write(tmp_path, graph, {"x": [0.1, 0.2, 0.35]}, {"x": [5, 5.5, 6, 5, 5]}))


def test_top_k_takes_thousands_chosen_at_run_time(tmp_path):
    graph = "(float[R, N] x, int64[1] k) => (float[R, K] best, int64[R, K] places) { best, places = TopK(x, k) }"
    verify(write(tmp_path, graph, {"R": 1, "N": 6000, "k": [5000]}, {"R": 3, "N": 40, "k": [7]}), tolerance=EXACT)


def test_suppression_gives_exact_sizes_down_to_nothing(tmp_path):
    graph = """(float[1, N, 4] boxes, float[1, 1, N] scores) => (int64[K, 3] chosen, float[1, K, 4] kept)
    <int64[1] most = {10}, float[1] overlap = {0.5}, float[1] least = {0.5}, int64 column = {2}> {
        chosen = NonMaxSuppression(boxes, scores, most, overlap, least)
        numbers = Gather<axis = 1>(chosen, column)
        kept = Gather<axis = 1>(boxes, numbers)
    }"""

    def twins(generator, shape):
        return np.arange(shape[1]).reshape(-1, 1) // 2 * 30 + [0, 0, 20, 20] + generator.random(shape)

    confident = {"N": 8, "boxes": twins, "scores": lambda generator, shape: generator.uniform(0.6, 1, shape)}
    doubtful = {"N": 12, "boxes": twins, "scores": lambda generator, shape: generator.uniform(0, 0.4, shape)}
    verify(write(tmp_path, graph, confident, doubtful), tolerance=EXACT)


def test_each_resize_convention_samples_its_own_positions(tmp_path):
    modes = "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
    outputs = ", ".join(f"float[1, 2, P, Q] {mode}" for mode in modes)
    nodes = "\n".join(
        f'{mode} = Resize<mode = "linear", coordinate_transformation_mode = "{mode}">(x, "", "", size)'
        for mode in modes
    )
    graph = f"(float[1, 2, H, W] x, int64[4] size) => ({outputs}) {{ {nodes} }}"
    verify(write(tmp_path, graph, {"H": 4, "W": 5, "size": [1, 2, 9, 12]}, {"H": 6, "W": 7, "size": [1, 2, 1, 4]}))


def test_scatters_combine_repeated_indices(tmp_path):
    graph = """(float[4, 3] x, int64[7, 1] rows, float[7, 3] new) => (float[4, 3] a, float[4, 3] b, float[4, 3] c)
    <int64[2] shape = {7, 3}> {
        a = ScatterND<reduction = "add">(x, rows, new)
        b = ScatterND<reduction = "max">(x, rows, new)
        each = Expand(rows, shape)
        c = ScatterElements<reduction = "add">(x, each, new)
    }"""
    verify(write(tmp_path, graph, {"rows": np.reshape([0, 2, 0, -1, 0, 2, 3], (7, 1))}))


def test_names_with_colons_keep_their_meaning(tmp_path):
    graph = """(float[B, 2, 3] "z/first:0", float[B, 2, 3] "a::second_1")
    => (float[B, 6] "sum:0", float[B, 6] "gap:0") {
        second = Flatten("a::second_1")
        first = Flatten("z/first:0")
        "gap:0" = Sub(first, second)
        "sum:0" = Add(first, second)
    }"""
    verify(write(tmp_path, graph, {"B": 1}, {"B": 4}), tolerance=EXACT)


def test_a_quantised_convolution_pads_with_the_value_zero(tmp_path):
    """The scales are powers of two, so every sum is exact."""
    graph = """(float[2, 3, 6, 6] x, int8[4, 3, 3, 3] w, int32[4] b) => (float[2, 4, 6, 6] y)
    <float x_step = {0.03125}, uint8 x_zero = {90}, float y_step = {0.0625}, uint8 y_zero = {140},
     float[4] w_step = {0.00390625, 0.001953125, 0.00390625, 0.0078125},
     float[4] b_step = {0.0001220703125, 0.00006103515625, 0.0001220703125, 0.000244140625}> {
        x_codes = QuantizeLinear(x, x_step, x_zero)
        image = DequantizeLinear(x_codes, x_step, x_zero)
        filters = DequantizeLinear<axis = 0>(w, w_step)
        bias = DequantizeLinear<axis = 0>(b, b_step)
        sums = Conv<pads = [1, 1, 1, 1]>(image, filters, bias)
        y_codes = QuantizeLinear(sums, y_step, y_zero)
        y = DequantizeLinear(y_codes, y_step, y_zero)
    }"""
    verify(write(tmp_path, graph, {"x": scaled(1.5), "b": scaled(3000)}, weights="w b", opset=19), tolerance=EXACT)
