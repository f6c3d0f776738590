"""What ONNX Runtime's optimiser and quantisers write."""

import numpy as np
import pytest

from onnx_folders import below, check, ingotexec, write


def small_codes(generator, shape):
    """Of seven bits, whose sums none of ONNX Runtime's kernels saturates."""
    return generator.integers(-63, 64, shape)


def steps(generator, shape):
    return generator.uniform(0.002, 0.01, shape)


@pytest.mark.parametrize(
    "inputs, node",
    [
        (
            "float[B, 3, 5, 5] a, float[4, 3, 3, 3] b, float[4] c",
            'FusedConv<activation = "HardSigmoid", activation_params = [0.3, 0.4]>(a, b, c)',
        ),
        (
            "float[B, 3, 5, 5] a, float[4, 3, 1, 1] b, float[4] c, float[B, 4, 5, 5] d",
            'FusedConv<activation = "Clip", activation_params = [0.0, 1.0]>(a, b, c, d)',
        ),
        (
            "float[B, 3] a, float[4, 3] b, float[4] c",
            'FusedGemm<transB = 1, activation = "LeakyRelu", activation_alpha = 0.2>(a, b, c)',
        ),
        ("float[3, B] a, float[3, 4] b", "TransposeMatMul<transA = 1, alpha = 0.5>(a, b)"),
        ("float[B, 2, 4, 4] a", "Inverse(a)"),
        ("float[B, 2, 4, 5] a, float[B, 3, 3, 2] b", 'GridSample<padding_mode = "border">(a, b)'),
        ("float[B, 6] a, float[5, 6] b", 'CDist<metric = "euclidean">(a, b)'),
        ("float[B, 9, 2] a", "UnfoldTensor<dim = 1, size = 4, step = 2>(a)"),
        ("float[B, 4, 4] a", "Trilu<upper = 0>(a)"),
        ("float[B, 4] a", "ExpandDims(a, one)"),
        ("float[B, 4] a", "Pad(a, pads)"),
        ("float[B, 2, 4, 4] a, float[2, 3, 3, 3] b", "ConvTransposeWithDynamicPads<strides = [2, 2]>(a, b, pads)"),
        ("float[B, 2, 6, 7] a", "CropAndResize<extrapolation_value = 2.0>(a, boxes, images, size)"),
        ("float[B, 2, 6, 7] a", 'CropAndResize<mode = "nearest">(a, boxes, images, size)'),
        ("uint8[B, 6, 7, 3] a", "NhwcMaxPool<kernel_shape = [2, 3], strides = [2, 2]>(a)"),
        ("uint8[B, 5, 7, 3] a", "QLinearGlobalAveragePool<channels_last = 1>(a, step, zero, step, zero)"),
        ("int16[B, 6] a, int16[6, 2] b", "MatMulInteger16(a, b)"),
    ],
)
def test_operators(agree, inputs, node):
    constants = """int32 one = {1}, int64[4] pads = {1, 0, 0, 1}, int32[2] images = {0, 0}, int32[2] size = {3, 4},
        float[2, 4] boxes = {0.1, 0.23, 0.84, 0.9, -0.2, 0.51, 0.6, 1.3}, float step = {0.1}, uint8 zero = {100}"""
    agree(f"({inputs}) => (y) <{constants}> {{ y = com.microsoft.{node} }}", {"B": 1}, {"B": 3}, tolerance=1e-3)


def test_repeated_ngrams_are_blocked(agree):
    graph = "(int64[B, N] ids, float[B, 3] x) => (y) { y = com.microsoft.NGramRepeatBlock<ngram_size = 3>(ids, x) }"
    agree(graph, *({"B": 4, "N": length, "ids": below(3)} for length in (2, 12)))


@pytest.mark.parametrize(
    "inputs, node",
    [
        ("float[B, 5, 16] x", "DynamicQuantizeMatMul(x, w, scales, zeros, bias)"),
        ("uint8[B, 5, 16] x", "MatMulIntegerToFloat(x, w, step, scales, zero, zeros, bias)"),
        (
            "uint8[B, 5, 16] x",
            'QAttention<num_heads = 2, unidirectional = 1>(x, w, bias, step, scales, "", zero, zeros)',
        ),
    ],
)
def test_dynamic_quantisation(agree, inputs, node):
    graph = f"""({inputs}, int8[16, 48] w, float[48] scales, int8[48] zeros, float[48] bias) => (y)
        <float step = {{0.01}}, uint8 zero = {{120}}> {{ y = com.microsoft.{node} }}"""
    agree(
        graph, {"B": 1, "w": small_codes, "scales": steps, "zeros": below(1)}, {"B": 3}, weights="w scales zeros bias"
    )


def test_a_dynamically_quantised_lstm(agree):
    graph = """(float[T, 1, 6] x, int8[2, 6, 16] w, int8[2, 4, 16] r, float[2, 32] b, float[2, 16] s,
        int8[2, 16] z) => (y, h) {
        y, h = com.microsoft.DynamicQuantizeLSTM<direction = "bidirectional",
            hidden_size = 4>(x, w, r, b, "", "", "", "", s, z, s, z)
    }"""
    agree(graph, {"T": 3, "w": small_codes, "r": small_codes, "s": steps, "z": below(1)}, {"T": 7}, weights="w r b s z")


@pytest.mark.parametrize(
    "inputs, node",
    [
        ("uint8[20, 32] w, float[20, 2] s", "GatherBlockQuantized<block_size = 32>(w, ids, s)"),
        ("uint8[20, 64] w, float[20, 4] s, uint8[20, 2] z", "GatherBlockQuantized<block_size = 32>(w, ids, s, z)"),
        (
            "uint8[20, 32] w, float[20, 2] s, uint8[20, 2] z",
            "GatherBlockQuantized<bits = 8, block_size = 16>(w, ids, s, z)",
        ),
        ("uint8[160] w, float[20] s", "MatMulBnb4<K = 64, N = 5, block_size = 16, quant_type = 0>(x, w, s)"),
        ("uint8[160] w, float[20] s", "MatMulBnb4<K = 64, N = 5, block_size = 16, quant_type = 1>(x, w, s)"),
        ("uint8[5, 4, 8] w, float[5, 4] s, int32[64] g", 'MatMulNBits<K = 64, N = 5, block_size = 16>(x, w, s, "", g)'),
    ],
)
def test_packed_weights(agree, inputs, node):
    graph = f"(int64[B, 3] ids, float[B, 64] x, {inputs}) => (y) {{ y = com.microsoft.{node} }}"
    agree(graph, *({"B": rows, "ids": below(20), "g": below(4)} for rows in (1, 4)), weights="w s z g", tolerance=1e-3)


@pytest.mark.parametrize(
    "attributes, extra",
    [
        ("local_window_size = 4", ""),
        ("softcap = 1.5, local_window_size = 2", ""),
        ("smooth_softmax = 1", ""),
        ("softcap = 2.0", ', "", "", "", bias, sink'),
        ("do_rotary = 1", ", cos, sin, places"),
        ("qk_output = 1", ', "", "", "", bias'),
        ("qk_output = 2, smooth_softmax = 1", ""),
    ],
)
def test_grouped_attention(agree, attributes, extra):
    outputs = "y, k2, v2" + ", scores" * ("qk_output" in attributes)
    graph = f"""(float[1, S, 64] q, float[1, S, 32] k, float[1, S, 32] v, float[1, 2, P, 16] k1,
        float[1, 2, P, 16] v1, int32[1] last,
                 int32 total, float[1, 4, S, T] bias, float[4] sink, float[16, 8] cos, float[16, 8] sin,
                     int64[1, S] places) => ({outputs}) {{
        {outputs} = com.microsoft.GroupQueryAttention<num_heads = 4,
            kv_num_heads = 2, {attributes}>(q, k, v, k1, v1, last, total{extra})
    }}"""
    sizes = (0, 7), (7, 1), (2, 3)
    agree(
        graph,
        *(
            {"P": p, "S": s, "T": p + s, "last": [p + s - 1], "total": p + s, "places": [np.arange(s) + p]}
            for p, s in sizes
        ),
    )


def test_the_scores_of_multi_head_attention(agree):
    graph = """(float[B, 3, 16] q, float[B, 5, 16] k, float[B, 5, 16] v) => (y, k2, v2, float[] scores) {
        y, k2, v2, scores = com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, v)
    }"""
    agree(graph, {"B": 2})


@pytest.mark.parametrize(
    "inputs, fused, plain",
    [
        (
            "float[2, 5, 6, 4] x, float[4] g, float[4] b, float[2, 4] skip",
            "SkipGroupNorm<groups = 2, activation = 1>(x, g, b, skip)",
            """row = Unsqueeze(skip, middle) sum = Add(x, row) t = Transpose<perm = [0, 3, 1, 2]>(sum)
               n = GroupNormalization<num_groups = 2>(t, g, b) s = Sigmoid(n) z = Mul(n, s)
                   y = Transpose<perm = [0, 2, 3, 1]>(z)""",
        ),
        (
            "float[2, 5, 6, 4] x, float[3, 3, 2, 4] w, float[3] b",
            "NhwcConv<pads = [1, 0, 1, 0]>(x, w, b)",
            """t = Transpose<perm = [0, 3, 1, 2]>(x) u = Transpose<perm = [0, 3, 1, 2]>(w)
               z = Conv<pads = [1, 0, 1, 0]>(t, u, b) y = Transpose<perm = [0, 2, 3, 1]>(z)""",
        ),
        (
            "float[2, 5, 6] x, float[6] b",
            "BiasSplitGelu(x, b)",
            "s = Add(x, b) l, r = Split<axis = 2, num_outputs = 2>(s) g = Gelu(r) y = Mul(l, g)",
        ),
        (
            "float[2, 5, 2, 3, 4] x",
            "MultiHeadAttention<num_heads = 2>(x)",
            """a, b, c = Split<axis = 3, num_outputs = 3>(x) q = Reshape(a, merged) k = Reshape(b, merged)
                v = Reshape(c, merged)
               y = com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, v)""",
        ),
    ],
)
def test_fusions_that_it_runs_only_on_gpus(same_as, inputs, fused, plain):
    same_as(inputs, f"y = com.microsoft.{fused}", plain, "int64[2] middle = {1, 2}, int64[3] merged = {2, 5, 8}")


@pytest.mark.parametrize(
    "bits, block, depth, zeros", [(4, 32, 600, ""), (4, 16, 64, "z"), (8, 64, 320, "z"), (2, 16, 64, "")]
)
def test_products_with_packed_weights(agree, bits, block, depth, zeros):
    blocks = -(-depth // block)
    graph = f"""(float[B, S, {depth}] x, uint8[150, {blocks}, {block * bits // 8}] w, float[150, {blocks}] s,
                 uint8[150, {-(-blocks * bits // 8)}] z) => (y) {{
        y = com.microsoft.MatMulNBits<K = {depth}, N = 150, bits = {bits}, block_size = {block}>(x, w, s, "{zeros}")
    }}"""
    agree(
        graph,
        *({"B": b, "S": s, "s": steps} for b, s in ((1, 1), (1, 3), (2, 7), (1, 200))),
        weights="w s z",
        tolerance=1e-3,
    )


def test_weights_that_are_too_large_to_store_expanded_are_expanded_at_load(tmp_path):
    graph = """(float[B, 1024] x, uint8[1048576] w, float[32768] s) => (y) {
        y = com.microsoft.MatMulBnb4<K = 1024, N = 2048, block_size = 64, quant_type = 1>(x, w, s)
    }"""
    check(write(tmp_path, graph, {"B": 1, "s": steps}, {"B": 5}, weights="w s"), "--norm=1e-5")
    log = ingotexec(
        f"--onnx={tmp_path}/model.onnx", f"--saveEngine={tmp_path}/engine", "--dumpLayerInfo", "--skipInference"
    )
    assert "at load" in log and "Steps: 1," in log
    assert (tmp_path / "engine").stat().st_size < 2e6
