"""Pretrained models, exported from PyTorch and run on real photographs, sentences and speech, against ONNX Runtime."""

import json
import subprocess

import numpy as np
import pytest
import skimage.data
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image

import onnx
from exporters import Call, export
from model_cache import cached
from onnx_folders import INGOTEXEC, check, oracle
from test_small_models import piper

SENTENCES = ["The old bridge was closed after the storm.", "Paris is the capital of France, and its largest city."]
BATCH, TEXT, IMAGE = {0: "batch"}, {0: "batch", 1: "tokens"}, {0: "batch", 2: "height", 3: "width"}


def photographs():
    return [Image.fromarray(load()) for load in (skimage.data.chelsea, skimage.data.coffee, skimage.data.astronaut)]


def pixels(height, width):
    """The photographs, normalised as for ImageNet."""
    images = np.stack([photograph.resize((width, height)) for photograph in photographs()]) / 255
    return torch.tensor((images - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).permute(0, 3, 1, 2).float()


def speech(number):
    """One of Piper's sentences at 16 kHz."""
    samples = onnx.numpy_helper.to_array(
        onnx.load_tensor(cached(piper) / f"test_data_set_{number}/output_0.pb")
    ).ravel()
    return np.float32(np.interp(np.arange(0, samples.size, 22050 / 16000), np.arange(samples.size), samples))


def tokens(repository, sentences):
    encoded = transformers.AutoTokenizer.from_pretrained(repository)(sentences, padding=True, return_tensors="pt")
    return {name: encoded[name] for name in ("input_ids", "attention_mask")}


def record(folder, *runs):
    run = oracle(folder, threads=0)
    return [run(feeds) for feeds in runs]


def resnet50(folder):
    net = timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    images = torch.stack([transform(photograph) for photograph in photographs()])
    export(net, {"image": images[:1]}, folder, {"image": BATCH}, exporter="tracing")
    record(folder, {"image": images}, {"image": images[:1]})
    np.save(folder / "top_five.npy", net(images).topk(5).indices)


def vit(folder):
    net = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    images = pixels(224, 224)
    net = Call(net, lambda net, image: net(image).logits)
    export(net, {"image": images[:2]}, folder, {"image": BATCH}, exporter="torch.export")
    record(folder, {"image": images[:1]}, {"image": images[1:]})


def dinov2(folder):
    net = Call(transformers.AutoModel.from_pretrained("facebook/dinov2-small"), lambda net, image: net(image)[0])
    export(net, {"image": pixels(112, 140)}, folder, {"image": IMAGE}, exporter="tracing")
    record(folder, {"image": pixels(224, 224)[:1]}, {"image": pixels(98, 154)})


def detr(folder):
    net = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    net = Call(net, lambda net, image: net(image)[:2])
    export(net, {"image": pixels(128, 160)[:2]}, folder, {"image": IMAGE}, exporter="tracing")
    record(folder, {"image": pixels(300, 451)[:1]}, {"image": pixels(200, 200)[1:]})


def bert(folder):
    repository = "google-bert/bert-base-uncased"
    net = Call(transformers.AutoModel.from_pretrained(repository), lambda net, ids, mask: net(ids, mask)[:2])
    both = tokens(repository, SENTENCES)
    export(net, both, folder, dict.fromkeys(both, TEXT), exporter="torch.export")
    record(folder, both, tokens(repository, SENTENCES[:1]))


def gpt2(folder):
    """One model reads the prompt with an empty cache, and then a token at a time."""
    repository = "openai-community/gpt2"
    net = transformers.AutoModelForCausalLM.from_pretrained(repository)

    def step(net, ids, mask, *past):
        cache = transformers.DynamicCache()
        for layer in range(net.config.n_layer):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        positions = (mask.cumsum(1) - 1)[:, -ids.shape[1] :]
        logits = net(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    def feeds(ids, past):
        mask = torch.ones(len(ids), past[0].shape[2] + ids.shape[1], dtype=torch.int64)
        return {"ids": ids, "mask": mask} | {f"past.{i}": tensor for i, tensor in enumerate(past)}

    prompt = transformers.AutoTokenizer.from_pretrained(repository)(SENTENCES[1], return_tensors="pt").input_ids
    example = feeds(prompt, [torch.zeros(1, 12, 3, 64) for _ in range(24)])
    axes = {name: {0: "batch", 2: "past"} for name in example} | {"ids": TEXT, "mask": {0: "batch", 1: "total"}}
    export(Call(net, step), example, folder, axes, exporter="tracing")
    run, ids, past = oracle(folder, threads=0), prompt, [torch.zeros(1, 12, 0, 64)] * 24
    for _ in range(3):
        logits, *past = run(feeds(ids, past)).values()
        ids = logits[:, -1:].argmax(-1)


def t5(folder):
    repository = "google-t5/t5-small"
    net = transformers.AutoModelForSeq2SeqLM.from_pretrained(repository)
    net = Call(net, lambda net, ids, mask, answer: net(ids, mask, answer, use_cache=False).logits)
    source = [f"translate English to German: {sentence}" for sentence in SENTENCES]
    answers = tokens(repository, ["<pad> Die alte Brücke wurde", "<pad> Paris ist die Hauptstadt"])["input_ids"]
    both = tokens(repository, source) | {"answer": answers}
    export(net, both, folder, dict.fromkeys(both, TEXT) | {"answer": {0: "batch", 1: "written"}}, exporter="tracing")
    record(folder, both, tokens(repository, source[:1]) | {"answer": answers[:1, :1]})


def whisper(folder):
    repository = "openai/whisper-tiny"
    net = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(repository)
    net = Call(net, lambda net, features, text: net(features, decoder_input_ids=text, use_cache=False).logits)
    extract = transformers.AutoFeatureExtractor.from_pretrained(repository)
    features = extract(speech(1), sampling_rate=16000, return_tensors="pt").input_features
    text = tokens(repository, [" The train leaves at noon."])["input_ids"]
    export(net, {"features": features, "text": text}, folder, {"text": {1: "tokens"}}, exporter="torch.export")
    record(folder, {"features": features, "text": text}, {"features": features, "text": text[:, :3]})


def wav2vec2(folder):
    net = Call(
        transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h"), lambda net, x: net(x).logits
    )
    first, second = (torch.tensor(speech(number) / speech(number).std())[None] for number in (0, 1))
    export(net, {"sound": first}, folder, {"sound": {0: "batch", 1: "samples"}}, exporter="tracing")
    record(folder, {"sound": first}, {"sound": second})


def kokoro(folder):
    """Up to the vocoder's source of harmonics, whose phases magnify rounding errors without bound."""
    model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    names = "m_source/l_sin_gen/Div_1_output_0", "ups.0/ConvTranspose_output_0"
    del model.graph.output[:]
    for name in names:
        model.graph.output.append(onnx.helper.make_tensor_value_info(f"/decoder/decoder/generator/{name}", 1, None))
    onnx.save(model, folder / "model.onnx")
    style = np.float32(np.random.default_rng(0).normal(0, 0.1, (1, 256)))
    sentences = [0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0], [0, 52, 156, 86, 61, 4, 0]
    record(folder, *({"input_ids": [ids], "style": style, "speed": np.float32([1])} for ids in sentences))


@pytest.mark.parametrize("prepare", [kokoro, resnet50, vit, dinov2, detr, bert, gpt2, t5, whisper, wav2vec2])
def test_matches_onnx_runtime(prepare):
    check(cached(prepare), "--norm=2e-4", "--verbose")


def test_resnet50_gives_the_top_five_classes_of_pytorch(tmp_path):
    folder, exported = cached(resnet50), tmp_path / "logits.json"
    flags = f"--onnx={folder}/model.onnx", f"--loadInputs=image:{folder}/test_data_set_0/input_0.pb", "--noTF32"
    once = "--iterations=1", "--duration=0", "--warmUp=0"
    subprocess.run([INGOTEXEC, *flags, *once, f"--exportOutput={exported}"], check=True)
    logits = np.reshape(json.loads(exported.read_text())[0]["values"], (-1, 1000))
    top_five = np.argsort(-logits)[:, :5]
    assert top_five.tolist() == np.load(folder / "top_five.npy").tolist()
    assert top_five[0, 0] in range(281, 286) and top_five[1, 0] == 967  # A kind of cat, and an espresso.
