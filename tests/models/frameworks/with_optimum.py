"""Writes small transformers as Optimum exports them, merged decoders among them, into the current folder."""

import re
import shutil
from pathlib import Path

import numpy as np
import torch
import transformers as t
from optimum.exporters.onnx import onnx_export_from_model
from samples import noise, save_feeds

import onnx

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
TEXT = {**SIZES, "vocab_size": 100, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
BOTH = {**TEXT, "decoder_attention_heads": 4, "decoder_layers": 2, "decoder_start_token_id": 1}
MODELS = {
    "llama": (t.LlamaForCausalLM, t.LlamaConfig(**TEXT, num_key_value_heads=2), "text-generation-with-past"),
    "gpt2": (t.GPT2LMHeadModel, t.GPT2Config(**TEXT), "text-generation-with-past"),
    "deberta": (t.DebertaV2Model, t.DebertaV2Config(**TEXT, relative_attention=True), "feature-extraction"),
    "t5": (
        t.T5ForConditionalGeneration,
        t.T5Config(**BOTH, d_kv=8, d_ff=64, num_decoder_layers=2, num_layers=2),
        "text2text-generation-with-past",
    ),
    "whisper": (
        t.WhisperForConditionalGeneration,
        t.WhisperConfig(**BOTH, begin_suppress_tokens=None),
        "automatic-speech-recognition-with-past",
    ),
    "vit": (t.ViTModel, t.ViTConfig(**SIZES, image_size=32, patch_size=8), "feature-extraction"),
}


def feed(graph, batch, new, past):
    """A prompt, or a step after one. Exporters name each open dimension for what it means."""
    heard = 1500 if "whisper" in graph.doc_string else 6
    sizes = {
        "batch": batch,
        r"past.*\+": past + new,
        "encoder_sequence_length_out": heard if past else 0,
        "past": past,
        "encoder": heard,
        "sequence": new,
        "channels": 3,
        "feature_size": 80,
        "height|width": 32,
    }
    inputs = {}
    for port in graph.input:
        shape = [
            dim.dim_value or next(size for pattern, size in sizes.items() if re.search(pattern, dim.dim_param))
            for dim in port.type.tensor_type.shape.dim
        ]
        if port.name == "use_cache_branch":
            inputs[port.name] = np.array([past > 0])
        elif port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            inputs[port.name] = noise(shape)
        else:
            ids = np.random.default_rng(0).integers(0, 100, shape)
            inputs[port.name] = np.ones_like(ids) if "mask" in port.name else ids
    return inputs


for name, (kind, config, task) in MODELS.items():
    torch.manual_seed(0)
    onnx_export_from_model(kind(config).eval(), "exported", task=task, do_validation=False)
    for file in Path("exported").glob("*.onnx"):
        graph, folder = onnx.load(file).graph, f"{name}_{file.stem}"
        graph.doc_string = name
        steps = ((2, 1, 5), (1, 1, 9)) if "with_past" in file.stem else ((2, 5, 0), (1, 1, 7))
        save_feeds(folder, [feed(graph, *step) for step in steps])
        file.rename(f"{folder}/model.onnx")
    shutil.rmtree("exported")
