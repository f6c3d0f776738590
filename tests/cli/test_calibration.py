"""Float models that the build quantises: calibration, caches, the accuracy budget, and 8-bit inputs and outputs."""

import json
import struct
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from onnxruntime import quantization as q

import onnx
from cli_support import fails, model, npy, outputs, passes
from onnx import numpy_helper
from test_quantised_models import DENSE, VISION, Samples, float_model, precisions_of_products

UNTUNED = "--builderOptimizationLevel=0"
CALIBRATED = ("--int8", "--calibData=samples")
CHAIN = """(float[N, 64] x) => (float[N, 16] y) {
    a = MatMul(x, w_64_48)
    b = Relu(a)
    c = MatMul(b, w_48_32)
    y = MatMul(c, w_32_16)
}"""
PAIR = """(float[2, 64] x, int64[2] ids) => (float[2, 16] y) {
    rows = Gather(w_5_64, ids)
    sum = Add(x, rows)
    y = MatMul(sum, w_64_16)
}"""


def normal(*shape, seed=3):
    return np.random.default_rng(seed).normal(0.3, 1, shape).astype(np.float32)


def save_samples(arrays, folder="samples"):
    Path(folder).mkdir(parents=True)
    for index, array in enumerate(arrays):
        np.save(f"{folder}/{index}.npy", array)


def build(graph):
    return (f"--onnx={float_model(graph)}", UNTUNED)


def change_weights(file, **changes):
    proto = onnx.load("float.onnx")
    for weights in proto.graph.initializer:
        if weights.name in changes:
            values = changes[weights.name](numpy_helper.to_array(weights))
            weights.CopyFrom(numpy_helper.from_array(values.astype(np.float32), weights.name))
    onnx.save(proto, file)


def expected(x, file="float.onnx"):
    return ort.InferenceSession(file).run(None, {"x": x})[0]


def result(x, *flags):
    y = outputs(*flags, f"--loadInputs=x:{npy('x.npy', x, x.dtype)}", "--exportLayerInfo=layers.json")["y"]
    return np.array(y, np.float32)


def error(actual, wanted):
    return np.linalg.norm(actual - wanted) / np.linalg.norm(wanted)


def exported():
    return json.loads(Path("layers.json").read_text())


def precisions():
    """As the build reports them, having checked that the plan's steps agree."""
    reported = [layer["Precision"] for layer in exported()["Quantisation"]["Layers"]]
    planned = [step["Precision"] for step in exported()["Layers"] if step["LayerType"].startswith(("matmul", "conv"))]
    assert [name if "8" in name else "float" for name in planned] == [
        name if "8" in name else "float" for name in reported
    ]
    return reported


def ranges_in(cache):
    lines = [line.rpartition(": ") for line in Path(cache).read_text().splitlines()[1:]]
    return {name: 127 * struct.unpack(">f", bytes.fromhex(bits))[0] for name, _, bits in lines}


def write_cache(ranges):
    lines = [f"{name}: {struct.pack('>f', each / 127).hex()}\n" for name, each in ranges.items()]
    Path("model.cache").write_text("TRT-8601-EntropyCalibration2\n" + "".join(lines))
    return "--calib=model.cache"


@pytest.fixture
def chain():
    save_samples(normal(4, 32, 64))
    return build(CHAIN)


@pytest.mark.parametrize(
    ("graph", "shape", "flags", "types", "limit"),
    [
        (VISION, (2, 3, 17, 22), ["--int8"], {"u8", "i8", "f32"}, 0.02),
        (VISION, (2, 3, 17, 22), ["--int8", "--calibMethod=entropy"], {"u8", "i8", "f32"}, 0.05),
        (DENSE, (2, 17, 64), ["--best"], {"i8"}, 0.02),
    ],
    ids=["vision", "entropy", "dense"],
)
def test_a_calibrated_model_runs_in_8_bits_and_stays_accurate(graph, shape, flags, types, limit):
    save_samples(normal(16, *shape))
    x = normal(*shape, seed=4)
    y = result(x, *build(graph), *flags, "--calibData=samples", "--verify")
    assert 1e-4 < error(y, expected(x)) < limit
    assert precisions_of_products(exported()["Layers"]) == types


def test_fp8_keeps_three_bits_of_mantissa(chain):
    x = normal(8, 64, seed=4)
    assert 0.02 < error(result(x, *chain, "--fp8", "--calibData=samples"), expected(x)) < 0.1
    assert {layer["Precision"] for layer in exported()["Quantisation"]["Layers"]} == {"f8e4m3"}


def test_each_method_chooses_its_own_range():
    x = normal(2, 2000, 64)
    x[1, 0, 0] = -40
    save_samples(x)
    flags, found = build(CHAIN), {}
    for method in ("minmax", "min_max", "percentile:99", "entropy"):
        passes(*flags, *CALIBRATED, f"--calibMethod={method}", f"--calib={method}")
        found[method] = ranges_in(method)["x"]
    assert found["minmax"] == found["min_max"] == pytest.approx(40)
    assert found["percentile:99"] == pytest.approx(np.percentile(abs(x), 99), abs=0.02)
    assert 3 < found["entropy"] < 9


def test_samples_may_be_grouped_in_any_way():
    x, ids = normal(5, 64), np.arange(5, dtype=np.int32)
    groupings = {
        "singles": (x, ids),
        "whole": ([x.astype(np.float64)], [ids]),
        "uneven": ([x[:3], x[3:]], [ids[:3], ids[3:]]),
    }
    flags = build(PAIR)
    for name, (xs, all_ids) in groupings.items():
        save_samples(xs, f"{name}/x")
        save_samples(all_ids, f"{name}/ids")
        log = passes(*flags, "--int8", f"--calibData={name}", "--calibMethod=minmax", f"--calib={name}.cache").log
        assert "on 5 samples" in log
    table = next(each for each in onnx.load("float.onnx").graph.initializer if each.name == "w_5_64")
    for name in groupings:
        assert ranges_in(f"{name}.cache")["sum"] == pytest.approx(abs(x + numpy_helper.to_array(table)).max())


def test_samples_may_differ_in_shape():
    arrays = [normal(3, 64), normal(2, 9, 64, seed=5), normal(40, 1, 64, seed=6)]
    save_samples(arrays)
    passes(*build(DENSE), *CALIBRATED, "--calibMethod=minmax", "--calib=model.cache", "--shapes=x:1x4x64")
    assert ranges_in("model.cache")["x"] == pytest.approx(max(abs(each).max() for each in arrays))


@pytest.mark.parametrize(
    ("graph", "files", "words"),
    [
        (CHAIN, {}, ["no .npy files"]),
        (CHAIN, {"a": normal(2, 63)}, ["a.npy", "[2, 63]", "[-1, 64]"]),
        (CHAIN, {"a": normal(64), "b": np.full(64, np.nan)}, ["b.npy", "NaN"]),
        (PAIR, {"a": normal(64)}, ["samples/x", "each need a folder"]),
        (PAIR, {"x/a": normal(64), "x/b": normal(64), "ids/a": 1}, ["b.npy", "'ids'"]),
        (PAIR, {"x/a": normal(2, 64), "ids/a": [1, 2, 3]}, ["batch of 2", "3 for 'ids'"]),
        (PAIR, {"x/a": normal(64), "ids/a": 0.5}, ["'ids' needs samples of i64"]),
    ],
)
def test_bad_samples_are_named(graph, files, words):
    Path("samples").mkdir()
    for name, array in files.items():
        Path("samples", name).parent.mkdir(exist_ok=True)
        np.save(f"samples/{name}.npy", array)
    (message,) = fails(*build(graph), *CALIBRATED, "--calib=model.cache").lines("E")
    assert all(word in message for word in words), message
    assert not Path("model.cache").exists()


def test_a_cache_gives_the_engine_that_its_samples_gave(chain):
    x = normal(3, 64, seed=4)
    first = result(x, *chain, *CALIBRATED, "--calib=model.cache")
    text = Path("model.cache").read_text()
    assert text.startswith("TRT-") and set(ranges_in("model.cache")) == {"x", "b", "c", "y"}
    from_windows = "\ufeff" + text.replace("\n", " \r\n\r\n") + "(Unnamed Layer* 4) [Shuffle]_output: 7f800000"
    for variant in (text, from_windows):
        Path("model.cache").write_bytes(variant.encode())
        assert np.array_equal(result(x, *chain, "--int8", "--calib=model.cache"), first)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "does not exist"),
        ("", "no scales"),
        ("x: 3c010204\n", "not a calibration cache"),
        ("TRT-8601-MinMaxCalibration\nx: 3c010204\nb: 3c01", "line 3"),
        ("TRT-8601-MinMaxCalibration\nx: 3c010204\nconv1: 3c010204\n", "another model"),
    ],
)
def test_a_missing_damaged_or_foreign_cache_is_an_error(text, words):
    if text is not None:
        Path("model.cache").write_text(text)
    (message,) = fails(*build(CHAIN), "--int8", "--calib=model.cache").lines("E")
    assert words in message and "model.cache" in message


def test_a_layer_that_the_cache_lacks_stays_in_floats():
    log = passes(*build(CHAIN), "--int8", write_cache({"x": 4, "b": 9}), "--exportLayerInfo=layers.json")
    assert any("no range for 'c'" in line for line in log.lines("W"))
    assert precisions() == ["i8", "u8", "f32"]


def test_new_samples_replace_a_cache_and_every_earlier_one_is_kept():
    flags, texts = build(CHAIN), []
    for largest in (1, 2, 3):
        save_samples([np.full((2, 64), largest, np.float32)], f"samples{largest}")
        for _ in range(2):
            passes(*flags, "--int8", f"--calibData=samples{largest}", "--calib=model.cache")
        assert ranges_in("model.cache")["x"] == pytest.approx(largest)
        texts.append(Path("model.cache").read_text())
    kept = {file.name: file.read_text() for file in Path().glob("model.cache.*")}
    assert kept == {"model.cache.1": texts[0], "model.cache.2": texts[1]}


@pytest.mark.parametrize("flag", ["--int8", "--fp8", "--best"])
def test_without_ranges_a_saved_engine_stays_in_floats(flag):
    (warning,) = passes(*build(CHAIN), flag, "--saveEngine=engine", "--shapes=x:8x64").lines("W")
    assert "stays in floats" in warning and "--calibData" in warning
    x = 30 * normal(8, 64)
    assert error(result(x, "--loadEngine=engine"), expected(x)) < 3e-3


@pytest.mark.parametrize(
    "use",
    [
        "--dumpOutput",
        "--exportOutput=y.json",
        "--dumpRawBindingsToFile",
        "--verify",
        "--refPair=1 --loadRefOutputs=y:y.npy",
    ],
)
def test_placeholders_are_only_for_a_command_that_gives_no_outputs(use):
    flags = (*build(CHAIN), "--int8", "--exportLayerInfo=layers.json", f"--loadInputs=x:{npy('x.npy', normal(1, 64))}")
    npy("y.npy", np.zeros((1, 16)))
    passes(*flags)
    assert precisions() == ["i8", "u8", "i8"]
    passes(*flags, *use.split(), "--atol=1000")
    assert precisions() == ["f32"] * 3 and not exported()["Quantisation"]["Placeholders"]


def test_placeholder_scales_mark_the_engine():
    built = passes(
        *build(CHAIN), "--best", "--placeholderScales", "--saveEngine=engine", "--exportLayerInfo=layers.json"
    )
    assert precisions() == ["i8", "u8", "i8"] and exported()["Quantisation"]["Placeholders"]
    for log in (built, passes("--loadEngine=engine")):
        assert sum("FOR TIMING ONLY" in line for line in log.lines("W")) == 1
    wild = npy("x.npy", 50 * normal(2, 64))
    assert (
        "placeholders"
        in fails("--loadEngine=engine", "--onnx=float.onnx", "--verify", f"--loadInputs=x:{wild}").lines("E")[0]
    )


def test_named_layers_stay_out_of_8_bits(chain):
    kept = "--layerPrecisions=MatMul_of_a:fp32,*_of_y:fp16"
    passes(*chain, "--best", "--calibData=samples", kept, "--exportLayerInfo=layers.json")
    assert precisions() == ["f32", "u8", "f16"]


@pytest.mark.parametrize(
    ("patterns", "types"),
    [
        ("*:fp32,*_of_c:fp16", ["f32", "f16", "f32"]),
        ("*_of_c:fp16,MatMul*:fp32", ["f32", "f32", "f32"]),
        ("MatMul_of_a:fp32,*:fp16", ["f16", "f16", "f16"]),
        ("*:fp32,Mat*:fp16,*_a:int8,*_y:fp32", ["i8", "f16", "f32"]),
    ],
)
def test_the_last_pattern_that_matches_a_layer_wins(chain, patterns, types):
    passes(*chain, "--best", "--calibData=samples", f"--layerPrecisions={patterns}", "--exportLayerInfo=layers.json")
    assert precisions() == types


def test_an_fp32_layer_may_read_an_int8_input(chain):
    flags = ("--layerPrecisions=MatMul_of_a:fp32", "--inputIOFormats=int8:chw", "--exportLayerInfo=layers.json")
    passes(*chain, *CALIBRATED, *flags)
    assert precisions() == ["f32", "u8", "i8"]


def test_a_float_layer_behind_a_pool_does_not_get_codes():
    flags = build("""(float[1, 8, 6, 6] x) => (float[1, 16, 6, 6] y, float[1, 24, 3, 3] z) {
        lit = Relu(x)
        y = Conv<pads = [1, 1, 1, 1]>(lit, w_16_8_3_3)
        small = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(lit)
        z = Conv<pads = [1, 1, 1, 1]>(small, w_24_8_3_3)
    }""")
    x = normal(1, 8, 6, 6)
    flags += ("--int8", "--placeholderScales", "--noTF32", "--layerPrecisions=Conv_of_z:fp32")
    z = outputs(*flags, f"--loadInputs=x:{npy('x.npy', x)}")["z"]
    assert error(np.array(z, np.float32), ort.InferenceSession("float.onnx").run(["z"], {"x": x})[0]) < 1e-5


def test_channels_of_very_different_sizes_are_evened_out():
    flags = build("""(float[N, 3, 8, 8] x) => (float[N, 8, 4, 4] y) {
        stem = Conv<pads = [1, 1, 1, 1]>(x, w_16_3_3_3)
        lit = Relu(stem)
        small = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(lit)
        y = Conv<pads = [1, 1, 1, 1]>(small, w_8_16_3_3)
    }""")
    sizes = np.geomspace(1, 100, 16, dtype=np.float32).reshape(16, 1, 1)
    change_weights("float.onnx", w_16_3_3_3=lambda w: w * sizes[:, None], w_8_16_3_3=lambda w: w / sizes)
    save_samples(normal(4, 16, 3, 8, 8))
    x = normal(2, 3, 8, 8, seed=4)
    y = result(x, *flags, *CALIBRATED, "--calib=model.cache")
    assert error(y, expected(x)) < 0.01 and len(exported()["Layers"]) <= 4
    assert np.array_equal(result(x, *flags, "--int8", "--calib=model.cache"), y)
    whole_tensors = write_cache({"small": ranges_in("model.cache")["small"]})
    assert error(result(x, *flags, "--int8", whole_tensors), expected(x)) > 0.03


@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_outlying_channels_of_a_dense_layer_are_smoothed(activation):
    """Two layers read them, and so does a residual, which must see them as they are."""
    flags = build(f"""(float[N, 64] x) => (float[N, 64] y) {{
        bent = {activation}(x)
        spiky = Mul(bent, b_64)
        positive = {"Relu" if activation == "Relu" else "Identity"}(spiky)
        left = MatMul(positive, w_64_64)
        right = Gemm<transB = 1>(positive, w_64_64)
        faint = Div(positive, b_64)
        y = Sum(left, right, faint)
    }}""")
    sizes = np.where(np.arange(64) % 32 == 5, 60, 1)
    change_weights("float.onnx", b_64=lambda b: sizes, w_64_64=lambda w: w / sizes / sizes[:, None])
    save_samples(normal(8, 64, 64))
    x = normal(4, 64, seed=4)
    y = result(x, *flags, *CALIBRATED, "--calib=model.cache")
    assert error(y, expected(x)) < 0.03 and precisions() == ["u8" if activation == "Relu" else "i8"] * 2
    assert np.array_equal(result(x, *flags, "--int8", "--calib=model.cache"), y)
    ranges = ranges_in("model.cache")
    assert 3 <= sum(name.startswith("(") for name in ranges) <= 8
    whole_tensors = write_cache({name: size for name, size in ranges.items() if not name.startswith("(")})
    assert error(result(x, *flags, "--int8", whole_tensors), expected(x)) > 3 * error(y, expected(x))
    half = result(x, *flags, *CALIBRATED, "--layerPrecisions=MatMul_of_left:fp32")
    assert error(half, expected(x)) < 0.03 and precisions()[0] == "f32"


@pytest.mark.parametrize("flag, codes", [("--int8", "i8"), ("--fp8", "f8e4m3")])
def test_a_budget_with_room_rounds_the_queries_and_keys_of_long_samples(flag, codes):
    flags = build("""(float[1, S, 16] x) => (float[1, S, 16] y) {
        q = MatMul(x, w_16_16)
        turned = Transpose<perm = [0, 2, 1]>(x)
        scores = MatMul(q, turned)
        weights = Softmax<axis = -1>(scores)
        y = MatMul(weights, x)
    }""")
    x = normal(1, 1024, 16)
    save_samples([x])
    save_samples([x[:, :100]], "short")
    flags = (*flags, flag, "--minShapes=x:1x1x16", "--optShapes=x:1x1024x16", "--maxShapes=x:1x1024x16")

    def layers_and_error(*more):
        found = error(result(x, *flags, *more), expected(x))
        return {layer["Node"]: layer["Precision"] for layer in exported()["Quantisation"]["Layers"]}, found

    plain, least = layers_and_error("--calibData=samples")
    rounded, most = layers_and_error("--calibData=samples", "--maxError=0.3", "--calib=model.cache")
    assert rounded == plain | {"(Scores 0 of MatMul_of_scores)": codes} and least < most < 2 * least
    assert layers_and_error("--calib=model.cache") == (plain, least)
    assert layers_and_error("--calibData=samples", f"--maxError={(least + most) / 2}") == (plain, least)
    assert layers_and_error("--calibData=short", "--maxError=0.3")[0] == plain


def test_a_budget_returns_the_sensitive_layer_to_floats():
    """Too many channels of c are huge for smoothing to help, and the last layer ignores them."""
    flags, first = build(CHAIN), np.arange(32) < 16
    change_weights("float.onnx", w_48_32=lambda w: w * np.where(first, 300, 1), w_32_16=lambda w: w * ~first[:, None])
    x = normal(24, 64)
    save_samples(x)
    budget = (*flags, "--best", "--calibData=samples", "--shapes=x:24x64")

    assert error(result(x, *budget), expected(x)) > 0.2
    y = result(x, *budget, "--maxError=0.03", "--saveEngine=engine", "--refit")
    assert precisions() == ["i8", "u8", "f16"]
    report = exported()["Quantisation"]
    assert report["Error"] == pytest.approx(error(y, expected(x)), rel=0.05) and report["Error"] <= 0.03
    assert [layer["Error"] > 0.1 for layer in report["Layers"]] == [False, False, True]
    assert np.array_equal(result(x, "--loadEngine=engine", "--refit", flags[0]), y)
    assert "even with no layer quantised" in fails(*budget, "--maxError=1e-9").lines("E")[0]


def test_a_saved_engine_is_specialised_again_and_refitted_in_8_bits(chain):
    x = normal(3, 64, seed=4)
    y = result(x, *chain, *CALIBRATED, "--saveEngine=engine")
    assert error(result(x, "--loadEngine=engine", "--ignorePlans", "--verify"), y) < 1e-3

    passes(*chain, *CALIBRATED, "--saveEngine=stripped", "--stripWeights", "--skipInference")
    change_weights("new.onnx", w_32_16=lambda w: -2 * w)
    assert error(result(x, "--loadEngine=stripped", "--refit", "--onnx=new.onnx"), -2 * y) < 1e-3
    assert precisions() == ["i8", "u8", "i8"]


def run_on_codes(x, *flags):
    """Quantises x and dequantises y, by the scales that the saved engine gives."""
    formats = ("--inputIOFormats=int8:chw", "--outputIOFormats=int8:chw")
    passes(*flags, *formats, "--saveEngine=engine", "--skipInference")
    assert '"y" holds int8 codes' in passes("--loadEngine=engine", "--exportLayerInfo=layers.json").log
    into, out = (exported()["Quantisation"]["Bindings"][name] for name in "xy")
    codes = np.clip(np.rint(x / np.float32(into["Scale"])) + into["ZeroPoint"], -128, 127).astype(np.int8)
    return (result(codes, "--loadEngine=engine", flags[0], "--verify") - out["ZeroPoint"]) * out["Scale"]


def test_int8_inputs_and_outputs_hold_codes_at_the_calibrated_scales(chain):
    x = normal(3, 64, seed=4)
    assert error(run_on_codes(x, *chain, *CALIBRATED, "--maxError=0.1"), expected(x)) < 0.04
    assert len(exported()["Layers"]) == 3  # Nothing converts them.


def test_an_int8_output_needs_a_scale():
    (message,) = fails(*build(CHAIN), "--outputIOFormats=int8:chw").lines("E")
    assert "'y' holds floats" in message and "--calibData" in message


def test_an_int8_input_has_scale_1_among_placeholders():
    passes(*build(CHAIN), "--int8", "--inputIOFormats=int8:chw", "--exportLayerInfo=layers.json")
    assert exported()["Quantisation"]["Bindings"] == {"x": {"Scale": 1, "ZeroPoint": 0}}


@pytest.mark.parametrize("activations", [q.QuantType.QInt8, q.QuantType.QUInt8])
def test_a_model_that_quantises_itself_keeps_its_own_scales_and_float_layers(activations):
    options = {"activation_type": activations, "nodes_to_exclude": ["MatMul_of_c"]}
    q.quantize_static(float_model(CHAIN), "own.onnx", Samples((8, 64)), per_channel=True, **options)
    x = normal(3, 64, seed=4)
    flags = ("--onnx=own.onnx", UNTUNED)
    plain = result(x, *flags)
    assert "f32" in precisions_of_products(exported()["Layers"])
    assert np.array_equal(result(x, *flags, "--int8"), plain) and "Quantisation" not in exported()
    assert error(run_on_codes(x, *flags), plain) < 1e-5


@pytest.mark.parametrize(
    ("flags", "first"), [([], "i8"), (["--maxError=0.5"], "f32"), (["--layerPrecisions=Conv_of_a:fp16"], "f32")]
)
def test_an_8_bit_image_is_convolved_in_8_bits_unless_that_is_ruled_out(flags, first):
    graph = """(int8[1, 3, 9, 9] x) => (float[1, 8, 7, 7] y) <float step = {0.02}> {
        pixels = Cast<to = 1>(x)
        scaled = Mul(pixels, step)
        a = Conv(scaled, w_16_3_3_3)
        y = Conv(a, w_8_16_1_1)
    }"""
    x = np.clip(40 * normal(1, 3, 9, 9), -128, 127).astype(np.int8)
    save_samples([x])
    assert error(result(x, *build(graph), *CALIBRATED, *flags), expected(x)) < 0.03
    assert [layer["Precision"] for layer in exported()["Quantisation"]["Layers"]] == ["i8", first]
    assert precisions_of_products(exported()["Layers"]) == {"i8", first}


def test_a_skip_connection_stays_in_8_bits_through_its_pool_and_concatenation():
    graph = """(float[1, 8, 6, 6] x) => (float[1, 8, 6, 6] y) {
        a = Conv(x, w_16_8_1_1)
        skip = Relu(a)
        small = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(skip)
        large = ConvTranspose<strides = [2, 2]>(small, w_16_8_2_2)
        both = Concat<axis = 1>(skip, large)
        y = Conv(both, w_8_24_1_1)
    }"""
    x = normal(1, 8, 6, 6)
    save_samples([x])
    assert error(result(x, *build(graph), *CALIBRATED), expected(x)) < 0.04
    assert precisions() == ["i8", "i8", "i8"]
    assert [layer["Outputs"][0]["Format/Datatype"] for layer in exported()["Layers"]] == [*["i8"] * 4, "f32"]


def test_uint8_and_fp16_ports_are_plain_numbers():
    flags = model("(float[3] x, float[3] z) => (float[3] y) { y = Sub(x, z) }")
    files = f"--loadInputs=x:{npy('x.npy', [0, 7, 255], np.uint8)},z:{npy('z.npy', [1, 1, 1], np.uint8)}"
    assert outputs(flags, "--inputIOFormats=uint8:chw", "--outputIOFormats=fp16:chw", files)["y"] == [-1, 6, 254]
