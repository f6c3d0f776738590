"""The five reference networks, and eight others.

Weights are seeded, and batch-norm statistics are fitted to random input, so activations have realistic magnitudes
and nothing needs a download. The model libraries are slow to import, so each network imports only its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from cases import Case


def conv_block(cin: int, cout: int, kernel: int, act: nn.Module, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(cin, cout, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(cout), act)


def dark(cin: int, cout: int, kernel: int, stride: int = 1) -> nn.Module:
    return conv_block(cin, cout, kernel, nn.LeakyReLU(0.1), stride)


class DarkResidual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(dark(width, width // 2, 1), dark(width // 2, width, 3))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class YoloV3(nn.Module):
    """Darknet-53 with three raw 255-channel heads: 61.9 M parameters."""

    def __init__(self) -> None:
        super().__init__()

        def stage(width: int, blocks: int) -> nn.Module:
            return nn.Sequential(dark(width // 2, width, 3, 2), *(DarkResidual(width) for _ in range(blocks)))

        def neck(cin: int, w: int) -> nn.Module:
            return nn.Sequential(
                dark(cin, w, 1), dark(w, 2 * w, 3), dark(2 * w, w, 1), dark(w, 2 * w, 3), dark(2 * w, w, 1)
            )

        def head(w: int) -> nn.Module:
            return nn.Sequential(dark(w, 2 * w, 3), nn.Conv2d(2 * w, 255, 1))

        def up(w: int) -> nn.Module:
            return nn.Sequential(dark(w, w // 2, 1), nn.Upsample(scale_factor=2.0))

        self.to8 = nn.Sequential(dark(3, 32, 3), stage(64, 1), stage(128, 2), stage(256, 8))
        self.to16, self.to32 = stage(512, 8), stage(1024, 4)
        self.neck32, self.neck16, self.neck8 = neck(1024, 512), neck(768, 256), neck(384, 128)
        self.head32, self.head16, self.head8 = head(512), head(256), head(128)
        self.up32, self.up16 = up(512), up(256)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        c8 = self.to8(x)
        c16 = self.to16(c8)
        p32 = self.neck32(self.to32(c16))
        p16 = self.neck16(torch.cat([self.up32(p32), c16], 1))
        p8 = self.neck8(torch.cat([self.up16(p16), c8], 1))
        return self.head32(p32), self.head16(p16), self.head8(p8)


class UNet(nn.Module):
    """Four channels in, one mask out: 7.8 M parameters."""

    def __init__(self) -> None:
        super().__init__()

        def double(cin: int, cout: int) -> nn.Module:
            return nn.Sequential(conv_block(cin, cout, 3, nn.ReLU()), conv_block(cout, cout, 3, nn.ReLU()))

        widths = [32, 64, 128, 256]
        self.down = nn.ModuleList(double(i, o) for i, o in pairwise([4, *widths]))
        self.bottom = double(256, 512)
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in reversed(widths))
        self.up = nn.ModuleList(double(2 * w, w) for w in reversed(widths))
        self.mask = nn.Conv2d(32, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for grow, up in zip(self.grow, self.up, strict=True):
            x = up(torch.cat([grow(x), skips.pop()], 1))
        return self.mask(x)[:, 0]


class Bert(nn.Module):
    def __init__(self) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        self.net = BertModel(BertConfig(), add_pooling_layer=False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        hidden: Tensor = self.net(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return hidden


class Gpt2(nn.Module):
    """Reads a prompt, and gives the logits of the next token."""

    def __init__(self) -> None:
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        self.net = GPT2LMHeadModel(GPT2Config(use_cache=False))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        logits: Tensor = self.net(input_ids=input_ids, attention_mask=attention_mask, logits_to_keep=1).logits
        return logits


class Whisper(nn.Module):
    """The encoder of Whisper-tiny, over 30 seconds of speech."""

    def __init__(self) -> None:
        from transformers import WhisperConfig, WhisperModel

        super().__init__()
        self.net = WhisperModel(WhisperConfig()).encoder

    def forward(self, spectrogram: Tensor) -> Tensor:
        hidden: Tensor = self.net(spectrogram).last_hidden_state
        return hidden


class RetinaNet(nn.Module):
    """With a ResNet-50 and a feature pyramid, up to the raw boxes and scores."""

    def __init__(self) -> None:
        super().__init__()
        net = from_torchvision("retinanet_resnet50_fpn", weights_backbone=None)
        self.backbone, self.head = net.get_submodule("backbone"), net.get_submodule("head")

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.head(list(self.backbone(x).values())).values())


class DeepLab(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = from_torchvision("deeplabv3_resnet50", weights_backbone=None)

    def forward(self, x: Tensor) -> Tensor:
        classes: Tensor = self.net(x)["out"]
        return classes


def from_timm(model: str, **options: float) -> nn.Module:
    import timm

    return timm.create_model(model, **options)


def from_torchvision(model: str, **options: object) -> nn.Module:
    import torchvision

    net: nn.Module = torchvision.models.get_model(model, **options)
    for name, module in net.named_modules():
        if name.endswith("bn3"):  # small residual branches, as after training
            nn.init.constant_(module.weight, 0.25)
    return net


def images(*chw: int) -> Callable[[Case], dict[str, Tensor]]:
    return lambda case: {"input": torch.randn(case.batch, *chw)}


def tokens(case: Case) -> dict[str, Tensor]:
    mask = torch.ones(case.batch, case.sequence, dtype=torch.int64)
    mask[-1, -8:] = 0
    return {"input_ids": torch.randint(1000, 30000, mask.shape), "attention_mask": mask}


@dataclass(frozen=True)
class Network:
    make: Callable[[], nn.Module]
    inputs: Callable[[Case], dict[str, Tensor]]
    outputs: tuple[str, ...] = ("output",)


NETWORKS = {
    "resnet50": Network(lambda: from_torchvision("resnet50"), images(3, 224, 224)),
    "yolov3": Network(YoloV3, images(3, 608, 608), ("p32", "p16", "p8")),
    "unet": Network(UNet, images(4, 512, 512)),
    "bert": Network(Bert, tokens),
    "vit": Network(lambda: from_timm("vit_base_patch16_224"), images(3, 224, 224)),
    "mobilenet": Network(lambda: from_torchvision("mobilenet_v2"), images(3, 224, 224)),
    "convnext": Network(lambda: from_timm("convnext_tiny", ls_init_value=0.25), images(3, 224, 224)),
    "resnext": Network(lambda: from_torchvision("resnext50_32x4d"), images(3, 224, 224)),
    "swin": Network(lambda: from_timm("swin_tiny_patch4_window7_224"), images(3, 224, 224)),
    "retinanet": Network(RetinaNet, images(3, 640, 640), ("scores", "boxes")),
    "deeplab": Network(DeepLab, images(3, 512, 512)),
    "gpt2": Network(Gpt2, tokens),
    "whisper": Network(Whisper, images(80, 3000)),
}


def example_inputs(case: Case) -> dict[str, Tensor]:
    torch.manual_seed(case.batch)
    return NETWORKS[case.network].inputs(case)


def build(name: str) -> nn.Module:
    """The same weights on every call, in FP32 on the CPU."""
    torch.manual_seed(0)
    net = NETWORKS[name].make()
    norms = [module for module in net.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = None
    if norms:
        with torch.no_grad():
            net.train()(*NETWORKS[name].inputs(Case(name, 2)).values())
    return net.eval()
