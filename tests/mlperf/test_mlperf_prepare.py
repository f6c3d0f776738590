"""From images and a model to an accuracy."""

import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import onnx
from mlperf_support import passes, prepare, responses, save_model

MEAN = np.array([123.68, 116.78, 103.94])
COLOURS = {"red.png": (250, 20, 20), "light green.jpg": (120, 200, 120), "more/blue.JPEG": (0, 0, 255)}


def channel_classifier(classes, image="N, 3, 224, 224"):
    """The last three classes score the mean of red, green and blue."""
    graph = f"""(float[{image}] image) => (float[N, {classes}] scores) {{
        pooled = GlobalAveragePool(image)
        means = Flatten(pooled)
        scores = MatMul(means, w)
    }}"""
    return save_model("model.onnx", graph, w=np.eye(3, classes, classes - 3, np.float32))


@pytest.mark.parametrize(("classes", "normalisation", "first"), [(3, "torchvision", 0), (1001, "mlperf", 997)])
def test_images_and_a_model_give_an_accuracy(classes, normalisation, first):
    Path("images/more").mkdir(parents=True)
    for name, colour in COLOURS.items():
        image = Image.new("RGB", (600, 300), "white")
        image.paste(colour, (130, 0, 470, 300))  # The crop leaves out the white.
        image.save(f"images/{name}")
    Path("labels.csv").write_text("".join(f"{name},{first + i}\r\n" for i, name in enumerate(COLOURS)), "utf-8-sig")
    flags = ["--images=images", "--map=labels.csv", f"--normalisation={normalisation}", "--batches", "1", "2"]
    prepared = prepare(f"--onnx={channel_classifier(classes)}", *flags, "--", "--device=cpu")
    assert prepared.status == 0, prepared.log

    sample = np.load("out/int8_linear/red.png.npy")
    assert (sample.dtype, sample.shape) == (np.int8, (3, 224, 224))
    assert (sample.transpose(1, 2, 0) == np.trunc(COLOURS["red.png"] - MEAN)).all()
    assert np.load("out/int8_linear/more/blue.JPEG.npy")[2].min() == 127
    calibration = np.load("out/calibration/sample_00000.npy")
    assert onnxruntime.InferenceSession("out/model.onnx").run(None, {"image_int8": calibration})[0] == [first]

    command = shlex.split(prepared.log.partition("To run it:")[2])
    assert "accuracy=100.000%, good=3, total=3" in passes(*command[1:], "--test_mode=AccuracyOnly").log
    assert responses(np.int32).ravel().tolist() == [first, first + 1, first + 2]


def test_a_resized_pixel_is_the_mean_of_its_area():
    Path("images").mkdir()
    pixels = np.random.default_rng(0).integers(0, 200, (384, 576, 3), np.uint8)
    Image.fromarray(pixels).save("images/noise.png")
    assert prepare("--images=images").status == 0
    means = pixels.repeat(2, 0).repeat(2, 1).reshape(256, 3, 384, 3, 3).mean((1, 3))[16:240, 80:304]
    assert (np.load("out/int8_linear/noise.png.npy").transpose(1, 2, 0) == np.trunc(np.rint(means) - MEAN)).all()


def test_synthetic_samples_have_the_same_layout():
    assert prepare("--synthetic=3").status == 0
    samples = [np.load(f"out/int8_linear/{name}.npy") for name in Path("out/val_map.txt").read_text().split()]
    assert [(each.dtype, each.shape) for each in samples] == [(np.int8, (3, 224, 224))] * 3
    assert (samples[0] != samples[1]).any()


def test_no_input_is_overwritten():
    Path("out").mkdir()
    model = onnx.load(channel_classifier(3))
    onnx.save(model, "out/model.onnx")
    onnx.save(model, "out/split.onnx", save_as_external_data=True, location="model.engine", size_threshold=0)
    Image.new("RGB", (8, 8)).save("out/a.png")
    Path("out/val_map.txt").write_text("a.png 1  # checked")
    before = {file: file.read_bytes() for file in Path("out").iterdir()}
    for arguments in [
        ["--onnx=out/../out/model.onnx"],
        ["--onnx=out/split.onnx"],
        ["--images=out", "--map=out/val_map.txt"],
        ["--onnx=model.onnx", "--", "--exportLayerInfo=model.onnx"],
    ]:
        assert "it is the input" in prepare(*arguments).log
    assert {file: file.read_bytes() for file in Path("out").iterdir()} == before


def test_bad_input_is_explained():
    Path("images").mkdir()
    Path("images/broken.jpg").write_text("not an image")
    Path("map.txt").write_text("absent.jpg 1")
    for arguments, message in [
        (["--images=images"], "cannot decode images/broken.jpg"),
        (["--images=images", "--map=map.txt"], 'lists "absent.jpg", which is not a file inside images'),
        (["--onnx", channel_classifier(3, "N, 224, 224, 3")], "must have one input, of Nx3x224x224"),
    ]:
        result = prepare(*arguments)
        assert result.status == 1
        assert message in result.log
