"""Twenty models as transformers, timm and diffusers give them, with seeded weights, for torch.compile."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from suites.deployed import from_timm
from suites.workload import Formula, Input, Workload, indices

LAYERS = 4
"""Of each transformer. More of the same would only make compiling longer."""
SMALL_DECODER = {"num_hidden_layers": LAYERS, "hidden_size": 896, "intermediate_size": 4864, "vocab_size": 32000}


def vision(name: str, batch: int, size: int = 224) -> Workload:
    def make() -> nn.Module:
        net = from_timm(name, size)
        nn.init.normal_(net.get_classifier().weight, std=0.02)  # Some start as zeros.
        return net

    return Workload(make, ((batch, 3, size, size),))


def pretrained_shape(model: str, config: str, call: Callable[..., Tensor], *inputs: Input, **settings: Any) -> Workload:
    def make() -> nn.Module:
        import transformers

        return Formula(call, getattr(transformers, model)(getattr(transformers, config)(**settings)))

    return Workload(make, inputs)


def hidden(net: nn.Module, *inputs: Tensor) -> Tensor:
    return net(*inputs).last_hidden_state


def logits(net: nn.Module, ids: Tensor) -> Tensor:
    return net(ids, use_cache=False).logits


def next_token(net: nn.Module, ids: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """One step over a cache that holds a prompt."""
    from transformers import DynamicCache

    cache = DynamicCache(config=net.config)
    for layer in range(LAYERS):
        cache.update(keys[layer], values[layer], layer)
    return net(ids, past_key_values=cache).logits


def translated(net: nn.Module, source: Tensor, target: Tensor) -> Tensor:
    return net(source, decoder_input_ids=target, use_cache=False).last_hidden_state


def diffusion(model: str, call: Callable[..., Tensor], *inputs: Input, **settings: Any) -> Workload:
    def make() -> nn.Module:
        import diffusers

        return Formula(call, getattr(diffusers, model)(**settings))

    return Workload(make, inputs)


def padding(batch: int, length: int) -> Input:
    return lambda: (torch.arange(length) < torch.randint(length // 2, length, (batch, 1))).long()


WORKLOADS = {
    "resnet50": vision("resnet50", 8),
    "regnety_008": vision("regnety_008", 16),
    "mobilenetv3": vision("mobilenetv3_large_100", 16),
    "efficientnet_b0": vision("efficientnet_b0", 16),
    "convnext_tiny": vision("convnext_tiny", 16),
    "deit_small": vision("deit_small_patch16_224", 16),
    "swin_tiny": vision("swin_tiny_patch4_window7_224", 8),
    "mixer_s16": vision("mixer_s16_224", 16),
    "bert": pretrained_shape(
        "BertModel", "BertConfig", hidden, indices(30000, 8, 128), padding(8, 128), num_hidden_layers=LAYERS
    ),
    "distilbert": pretrained_shape(
        "DistilBertModel", "DistilBertConfig", hidden, indices(30000, 1, 256), n_layers=LAYERS
    ),
    "gpt2": pretrained_shape("GPT2LMHeadModel", "GPT2Config", logits, indices(50000, 2, 256), n_layer=LAYERS),
    "llama": pretrained_shape(
        "LlamaForCausalLM",
        "LlamaConfig",
        logits,
        indices(32000, 1, 512),
        num_attention_heads=14,
        num_key_value_heads=2,
        **SMALL_DECODER,
    ),
    "qwen2_with_cache": pretrained_shape(
        "Qwen2ForCausalLM",
        "Qwen2Config",
        next_token,
        indices(32000, 1, 1),
        *[(LAYERS, 1, 2, 128, 64)] * 2,
        num_attention_heads=14,
        num_key_value_heads=2,
        **SMALL_DECODER,
    ),
    "t5": pretrained_shape(
        "T5Model", "T5Config", translated, indices(32000, 4, 128), indices(32000, 4, 32), num_layers=LAYERS // 2
    ),
    "whisper": pretrained_shape("WhisperModel", "WhisperConfig", translated, (1, 80, 3000), indices(50000, 1, 32)),
    "clip_vision": pretrained_shape(
        "CLIPVisionModel", "CLIPVisionConfig", hidden, (16, 3, 224, 224), num_hidden_layers=LAYERS
    ),
    "wav2vec2": pretrained_shape("Wav2Vec2Model", "Wav2Vec2Config", hidden, (1, 80000), num_hidden_layers=LAYERS),
    "unet_2d": diffusion(
        "UNet2DModel",
        lambda net, x, time: net(x, time).sample,
        (2, 3, 64, 64),
        indices(1000, 2),
        block_out_channels=(128, 256),
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
    ),
    "tiny_autoencoder": diffusion("AutoencoderTiny", lambda net, z: net.decode(z).sample, (1, 4, 64, 64)),
    "dit": diffusion(
        "DiTTransformer2DModel",
        lambda net, *inputs: net(*inputs).sample,
        (4, 4, 32, 32),
        indices(1000, 4),
        indices(1000, 4),
        num_layers=LAYERS,
    ),
}
