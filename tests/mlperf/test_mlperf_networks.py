"""BERT, RetinaNet and 3D-UNet, from a tiny data set and model to a score that can be worked out by hand."""

import gzip
import itertools
import json
import re
import shlex
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mlperf_support import fails, logged, passes, prepare, response_list, save_model

VOCABULARY = "[PAD] [UNK] [CLS] [SEP] who ? . the red fox ##es cafe ran old hen word".split()  # noqa: SIM905
SHORT = ["--set=min_duration=0", "--set=*.Offline.min_query_count=40", "--warmup_duration=0.01"]


def prepared(*arguments):
    """The harness's flags."""
    result = prepare(*arguments, "--", "--device=cpu", "--builderOptimizationLevel=0")
    assert result.status == 0, result.log
    return shlex.split(result.log.partition("To run it:")[2])[1:]


def reader(length="L", words=None):
    """Each word has a start and an end logit of its own. The end logits are marked with the batch's length."""
    logits = np.zeros((2, words or len(VOCABULARY)), np.float32)
    for which, word, logit in [(0, "red", 5), (1, "##es", 5), (0, "cafe", 3), (1, "cafe", 3), (0, "who", 9)]:
        logits[which, VOCABULARY.index(word)] = logit
    graph = f"""(int64[N, {length}] attention_mask, int64[N, {length}] input_ids, int64[N, {length}] token_type_ids)
            => (float[N, {length}] start, float[N, {length}] end) <float scale = {{64}}> {{
        start = Gather(starts, input_ids)
        own = Gather(ends, input_ids)
        shape = Shape<start = 1>(input_ids)
        length = Cast<to = 1>(shape)
        mark = Div(length, scale)
        end = Add(own, mark)
    }}"""
    return f"--onnx={save_model('model.onnx', graph, starts=logits[0], ends=logits[1])}"


@pytest.mark.parametrize("length", ["L", 24])
def test_bert_answers_questions(length):
    passages = {
        "The RED foxes ran.": ["a hen", "the red foxes"],  # Exact, but for an article.
        "The old  Café\nran.": ["old café"],  # One word of two: an F1 of 2/3.
        "word " * 40 + "red foxes.": ["red foxes"],  # In the last of five samples.
        "red " + "old hen " * 4: ["word"],
    }
    paragraphs = [
        {"context": text, "qas": [{"question": "Who?", "answers": [{"text": each} for each in answers]}]}
        for text, answers in passages.items()
    ]
    Path("squad.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}), "utf-8-sig")
    Path("vocab.txt").write_bytes("\r\n".join(VOCABULARY).encode())
    flags = prepared(
        "--model=bert", "--squad=squad.json", "--vocab=vocab.txt", "--size=24", reader(length), "--batches", "2"
    )
    first = ["[CLS]", "who", "?", "[SEP]", "the", "red", "fox", "##es", "ran", ".", "[SEP]", "[PAD]"]
    assert [VOCABULARY[each] for each in np.load("out/input_ids.npy")[0, :12]] == first
    assert np.load("out/segment_ids.npy")[0, :12].tolist() == [0] * 4 + [1] * 7 + [0]

    assert "F1=66.667%, exact_match=50.000%, questions=4" in passes(*flags, "--test_mode=AccuracyOnly").lines("I")
    logits = [each.reshape(-1, 2) for each in response_list(np.float32)]
    assert list(map(len, logits)) == [11, 10, 24, 24, 24, 24, 17, 14]
    assert [each[0, 1] * 64 for each in logits] == ([11, 11, 24, 24, 24, 24, 17, 17] if length == "L" else [24] * 8)


def detector():
    """In a 32x32 image, each channel is a class. A bright point of the finest grid makes two of its anchors fire."""
    anchors = 9 * (16 + 4 + 1 + 1 + 1)
    weights = np.zeros((9, 3, 3), np.float32)
    weights[3], weights[4] = 20 * np.eye(3), 19 * np.eye(3)  # The squares of 32 and of 40 pixels.
    offsets = np.zeros((1, anchors, 4), np.float32)
    offsets[0, 3::9], offsets[0, 4::9] = (0.125, 0.125, *np.log([1 / 4] * 2)), (0.1, 0.1, *np.log([1 / 4] * 2))
    graph = f"""(float[N, 3, 32, 32] image) => (float[N, {anchors}, 4] offsets, float[N, {anchors}, 3] logits)
            <int64[3] shape = {{0, -1, 3}}, int64[6] pads = {{0, 0, 0, 0, 63, 0}}, float bias = {{-15}}> {{
        cells = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(image)
        fired = Conv(cells, w)
        points = Transpose<perm = [0, 2, 3, 1]>(fired)
        finest = Reshape(points, shape)
        all = Pad(finest, pads)
        logits = Add(all, bias)
        none = MatMul(logits, zeros)
        offsets = Add(none, fixed)
    }}"""
    tables = {"w": weights.reshape(27, 3, 1, 1), "fixed": offsets, "zeros": np.zeros((3, 4), np.float32)}
    return f"--onnx={save_model('model.onnx', graph, **tables)}"


def test_retinanet_finds_objects():
    # Each is a cell's column and row, its colour, and the box and iscrowd of the object that is annotated for it.
    scenes = [
        [(1, 2, (255, 0, 0), [16, 64, 16, 32], 0), (3, 0, (0, 255, 0), [48, 0, 16, 23], 0)],  # Overlaps of 1 and 0.72.
        [
            (0, 0, (250, 0, 0), None, 0),
            (2, 3, (245, 0, 0), [16, 64, 48, 64], 1),
            (2, 1, (240, 0, 0), [32, 32, 16, 32], 0),
        ],
        [],
    ]
    Path("images").mkdir()
    images, objects = [], []
    for index, scene in enumerate(scenes):
        image = Image.new("RGB", (64, 128))
        for x, y, colour, box, crowd in scene:
            image.paste(colour, (16 * x, 32 * y, 16 * x + 16, 32 * y + 32))
            label = int(np.argmax(colour))
            objects += [{"image_id": 70 - index, "bbox": box, "iscrowd": crowd, "category_id": label}] if box else []
        image.save(f"images/{index}.png")
        images.append({"id": 70 - index, "file_name": f"{index}.png", "width": 64, "height": 128})
    Path("objects.json").write_text(json.dumps({"images": images, "annotations": objects}))
    data = ["--images=images", "--annotations=objects.json", "--size=32", "--normalisation=mlperf"]
    result = passes(*prepared("--model=retinanet", *data, detector(), "--batches", "2"), "--test_mode=AccuracyOnly")

    found = [each.reshape(-1, 7) for each in response_list(np.float32)]
    assert list(map(len, found)) == [2, 3, 0]  # The weaker anchor of each pair is suppressed.
    np.testing.assert_allclose(
        found[1][2], [1, 0.25, 0.5, 0.5, 0.75, 1 / (1 + np.exp(15 - 20 * 240 / 255)), 0], atol=1e-5
    )
    red, green = (51 + 50 * 2 / 3) / 101, 5 / 10
    assert f"mAP={50 * (red + green):.3f}%, classes=2" in result.lines("I")


def save_nifti(file, voxels, spacing):
    header = bytearray(352)
    struct.pack_into("<i36x4h22xh8x3f16xf", header, 0, 348, 3, *voxels.shape, 4, *spacing, 352)
    header[344:347] = b"n+1"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(gzip.compress(header + voxels.astype("<i2").tobytes("F")))


def segmenter():
    """Its scores depend on the place in the window, so the weights of the blend decide the class."""
    bias = np.random.default_rng(0).normal(size=(3, 8, 8, 8)).astype(np.float32)
    gain = np.array([-1, 0, 1], np.float32).reshape(3, 1, 1, 1)
    graph = "(float[N, 1, 8, 8, 8] x) => (float[N, 3, 8, 8, 8] y) { scaled = Mul(x, gain) y = Add(scaled, bias) }"
    return f"--onnx={save_model('model.onnx', graph, gain=gain, bias=bias)}", lambda x: x * gain + bias


def slide(volume, network):
    line = np.exp(-0.5 * (np.arange(8) - 3.5) ** 2) ** (1 / 3)
    sums = np.zeros((3, *volume.shape))
    for corner in itertools.product(*(range(0, side - 4, 4) for side in volume.shape)):
        window = tuple(slice(start, start + 8) for start in corner)
        sums[(..., *window)] += network(volume[window]).astype(np.float16) * np.einsum("i,j,k", line, line, line)
    return sums.argmax(0)


def test_3d_unet_blends_its_windows():
    random = np.random.default_rng(0)
    ramp = np.broadcast_to(np.arange(6).reshape(6, 1, 1) * 44, (6, 17, 6))
    cases = {"a": (random.integers(-200, 400, (12, 16, 22)), 1.6), "b": (ramp, 3.2), "c": (ramp[:, :8], 1.6)}
    for name, (voxels, thickness) in cases.items():
        save_nifti(Path(f"kits/{name}/imaging.nii.gz"), voxels, (thickness, 1.2, 1.2))
        save_nifti(Path(f"kits/{name}/segmentation.nii.gz"), np.digitize(voxels, [50, 150]), (thickness, 1.2, 1.2))
    model, network = segmenter()
    flags = prepared("--model=3d-unet", "--cases=kits", "--size=8", model, "--batches", "2", "4")
    volumes, truths = ([np.load(f"out/{folder}/{name}.npy") for name in cases] for folder in ("fp16_linear", "truth"))
    assert [each.shape for each in volumes] == [(12, 16, 24), (12, 16, 8), (8, 8, 8)]
    np.testing.assert_allclose(volumes[0][..., 1:-1], (cases["a"][0].clip(-79, 304) - 101) / 76.9, atol=2e-3)
    assert (volumes[0][..., 0] == np.float16(-2.2)).all()
    np.testing.assert_allclose(volumes[1][:, 0, 0], (np.arange(12) * 20 - 101) / 76.9, atol=2e-3)

    expected = [slide(volume, network) for volume in volumes]
    pairs = [
        (given == label, right == label) for given, right in zip(expected, truths, strict=True) for label in (1, 2)
    ]
    dice = np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])
    for more in ([], ["--start_from_device", "--performance_sample_count=2", "--scenario=SingleStream"]):
        assert f"DICE={dice:.5f}" in passes(*flags, "--test_mode=AccuracyOnly", *more).log
        for given, right in zip(response_list(np.uint8), expected, strict=True):
            np.testing.assert_array_equal(given, right.ravel())

    np.save("out/fp16_linear/c.npy", np.zeros((8, 8, 9), np.float16))
    assert "sides are multiples of 4, from 8 up" in fails(*flags).lines("E")[0]


@pytest.mark.parametrize(
    ("name", "size", "model", "held"),
    [
        ("bert", 24, lambda: reader(words=30000), r"70 of 70 samples in host memory, of 1[01]\.\d tokens"),
        ("retinanet", 32, detector, "64 of 70 samples"),
        ("3d-unet", 8, lambda: segmenter()[0], r"70 of 70 samples in host memory, of [56]\d\.\d windows"),
    ],
)
def test_stand_ins_run_under_their_networks_rules(name, size, model, held):
    result = passes(*prepared(f"--model={name}", "--synthetic=70", f"--size={size}", model(), "--batches", "4"), *SHORT)
    assert re.search(held, result.log)
    assert "The samples are seeded stand-ins" in result.log
    assert logged("result_validity") == "VALID"


@pytest.mark.parametrize(
    ("name", "message"),
    [("bert", '"mask" in its name'), ("retinanet", "six FP32 numbers"), ("3d-unet", "must take Nx1xSxSxS")],
)
def test_another_networks_engine_is_explained(dataset, name, message):
    assert message in fails(*dataset.flags, f"--model={name}").lines("E")[0]


def test_bad_data_and_models_are_explained():
    Path("kits/a").mkdir(parents=True)
    for name in ("kits/a/imaging.nii.gz", "kits/a/segmentation.nii.gz", "other.json"):
        Path(name).write_text("{}")
    for arguments, message in [
        (["--model=bert", "--squad=other.json"], "needs --squad and --vocab"),
        (["--model=bert", "--images=kits"], "--images is not for --model=bert"),
        (["--model=bert", "--squad=other.json", "--vocab=other.json"], "other.json is not in SQuAD's format"),
        (["--model=3d-unet", "--cases=kits"], "cannot read kits/a/imaging.nii.gz as a compressed NIfTI-1 volume"),
        (["--model=bert", "--synthetic=1", "--size=2"], "at least 8 tokens"),
        (["--model=bert", detector()], "must take token ids"),
    ]:
        result = prepare(*arguments)
        assert result.status != 0
        assert message in result.log
