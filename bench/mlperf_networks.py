"""Exports one of MLPerf's networks with seeded weights, as ingot-mlperf-prepare takes it.

    python mlperf_networks.py bert|retinanet|3d-unet SIZE FILE [--tiny]

--tiny makes it narrow and shallow, to rehearse with. The model libraries are slow to import, so each imports its own.
"""

import sys

import torch
from torch import Tensor, nn

from suites.volume import Volume

KITS19_WIDTHS = (32, 64, 128, 256, 320, 320)


class Reader(nn.Module):
    """BERT-large with a head for questions."""

    def __init__(self, is_tiny: bool) -> None:
        from transformers import BertConfig, BertForQuestionAnswering

        super().__init__()
        heads, layers = (1, 2) if is_tiny else (16, 24)
        sizes = {"hidden_size": 64 * heads, "intermediate_size": 256 * heads}
        self.net = BertForQuestionAnswering(BertConfig(num_attention_heads=heads, num_hidden_layers=layers, **sizes))

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        answer = self.net(input_ids=ids, token_type_ids=segments, attention_mask=mask)
        return answer.start_logits, answer.end_logits


class Detector(nn.Module):
    """RetinaNet on ResNeXt-50, up to its head. Every candidate passes the threshold, which is the most work for NMS."""

    def __init__(self, is_tiny: bool) -> None:
        from torchvision.models import resnet
        from torchvision.models.detection import backbone_utils, retinanet

        super().__init__()
        blocks, width, classes = ([1] * 4, 32, 8) if is_tiny else ([3, 4, 6, 3], 256, 264)
        body = resnet.ResNet(resnet.Bottleneck, blocks, groups=32, width_per_group=4)
        levels = {"layer2": "0", "layer3": "1", "layer4": "2"}
        extra = retinanet.LastLevelP6P7(width, width)
        self.backbone = backbone_utils.BackboneWithFPN(body, levels, [512, 1024, 2048], width, extra)
        self.head = retinanet.RetinaNetHead(width, 9, classes)
        for name, module in self.named_modules():
            if name.endswith("bn3"):  # Small residual branches, as after training.
                nn.init.constant_(module.weight, 0.25)
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = None
            if isinstance(module, nn.Conv2d) and ".conv." in name:
                nn.init.kaiming_normal_(module.weight)
        nn.init.zeros_(self.head.classification_head.cls_logits.bias)
        self.train()(torch.randn(2, 3, 128, 128))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        head = self.head(list(self.backbone(image).values()))
        return head["cls_logits"], head["bbox_regression"]


def export(name: str, size: int, file: str, is_tiny: bool) -> None:
    net: nn.Module
    if name == "bert":
        mask = torch.ones(2, 16, dtype=torch.int64)
        mask[1, 8:] = 0
        inputs = {"input_ids": mask * 1000, "token_type_ids": 1 - mask, "attention_mask": mask}
        net, outputs, axes = Reader(is_tiny), ["start_logits", "end_logits"], {0: "batch", 1: "length"}
    elif name == "retinanet":
        inputs = {"image": torch.randn(1, 3, size, size)}
        net, outputs, axes = Detector(is_tiny), ["logits", "offsets"], {0: "batch"}
    else:
        inputs = {"window": torch.randn(1, 1, size, size, size)}
        net, outputs, axes = (
            Volume(KITS19_WIDTHS[:2] if is_tiny else KITS19_WIDTHS, bias=False),
            ["scores"],
            {0: "batch"},
        )
    torch.onnx.export(
        net.eval(),
        tuple(inputs.values()),
        file,
        dynamo=False,
        opset_version=17,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes=dict.fromkeys(inputs, axes),
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    export(sys.argv[1], int(sys.argv[2]), sys.argv[3], "--tiny" in sys.argv)
