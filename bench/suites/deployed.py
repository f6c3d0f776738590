"""Networks that people deploy, with seeded weights. Ultralytics is under the AGPL: import it, and never copy it."""

import os

import timm
import torch
from torch import nn

from suites.volume import Volume
from suites.workload import Formula, Workload


def settled(net: nn.Module, *shape: int) -> nn.Module:
    """Gives batch norms the statistics of random input, so that activations keep a trained network's size."""
    for module in net.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.momentum = None
    with torch.no_grad():
        net.train()(torch.randn(*shape))
    return net.eval()


def yolo(config: str, dynamic: bool = False) -> nn.Module:
    os.environ["YOLO_OFFLINE"] = "true"  # Otherwise importing it looks for a network.
    from ultralytics.nn.tasks import DetectionModel

    net = settled(DetectionModel(config, verbose=False), 2, 3, 320, 320).fuse(verbose=False)
    head = net.model[-1]
    head.export, head.format, head.dynamic = True, "onnx", dynamic
    return Formula(lambda net, x: net(x), net)


def from_timm(name: str, size: int) -> nn.Module:
    return settled(timm.create_model(name), 4, 3, size, size)


def diffusion_unet() -> nn.Module:
    from diffusers import UNet2DConditionModel

    return Formula(
        lambda net, *inputs: net(*inputs).sample, UNet2DConditionModel(sample_size=64, cross_attention_dim=768)
    )


def vae_decoder() -> nn.Module:
    from diffusers import AutoencoderKL

    net = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
    )
    return Formula(lambda net, z: net.decode(z).sample, net)


WORKLOADS = {
    "yolo11n": Workload(lambda: yolo("yolo11n.yaml"), ((1, 3, 640, 640),), "mixed", True),
    "yolo11m": Workload(lambda: yolo("yolo11m.yaml"), ((16, 3, 640, 640),), "mixed", True),
    "efficientnet_b4": Workload(lambda: from_timm("efficientnet_b4", 320), ((32, 3, 320, 320),), "mixed", True),
    "diffusion_unet": Workload(
        diffusion_unet, ((2, 4, 64, 64), lambda: torch.full((2,), 500.0), (2, 77, 768)), "mixed", True
    ),
    "vae_decoder": Workload(vae_decoder, ((1, 4, 64, 64),), "mixed", True),
    "unet3d": Workload(lambda: Volume((32, 64, 128, 256), bias=True), ((1, 1, 128, 128, 128),), "mixed", True),
    "two_layer_lstm": Workload(
        lambda: Formula(lambda net, x: net(x)[0], nn.LSTM(256, 512, 2, bidirectional=True)), ((200, 8, 256),), "mixed"
    ),
    "resnet50_fp32": Workload(lambda: from_timm("resnet50", 224), ((32, 3, 224, 224),), "tf32", True),
    "vit_fp32": Workload(lambda: from_timm("vit_base_patch16_224", 224), ((8, 3, 224, 224),), "tf32", True),
}
