"""Exports varied timm and torchvision architectures with seeded weights, and checks Ingot against ONNX Runtime.

It needs no network. INGOT_DEVICE chooses the device and INGOTEXEC the build. Each model gets one engine with no
profile, which runs at two shapes. Flags that are not listed here go to ingot-conformance.
"""

import argparse
import logging
import multiprocessing
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

import timm
import torch
import torchvision

sys.path.append(str(Path(__file__).parents[1] / "support"))

from exporters import Call, export
from model_cache import cached
from onnx_folders import conformance, oracle


@dataclass
class Architecture:
    library: str
    name: str
    exporter: str
    shape: tuple[int, ...] = (3, 64, 64)
    any_size: bool = False
    options: dict = field(default_factory=dict)

    @property
    def detects(self):
        return self.library == "detection"


SMALL = {"img_size": 64}
DETECTOR = {"num_classes": 4, "weights_backbone": None}
RCNN = DETECTOR | {"min_size": 128, "max_size": 160, "box_detections_per_img": 8, "rpn_post_nms_top_n_test": 20}
ONE_STAGE = DETECTOR | {"detections_per_img": 8, "score_thresh": 0.001, "topk_candidates": 50}

ARCHITECTURES = [  # The slowest to export come first.
    Architecture("timm", "swin_tiny_patch4_window7_224", "torch.export", options=SMALL | {"window_size": 4}),
    Architecture("timm", "mobilevit_xxs", "torch.export"),
    Architecture("timm", "efficientnet_b0", "torch.export", any_size=True),
    Architecture("timm", "convnextv2_atto", "torch.export", any_size=True),
    Architecture("timm", "eva02_tiny_patch14_224", "torch.export", (3, 56, 56), options={"img_size": 56}),
    Architecture("timm", "poolformer_s12", "torch.export"),
    Architecture("timm", "pvt_v2_b0", "torch.export"),
    Architecture("torchvision", "shufflenet_v2_x0_5", "torch.export"),
    Architecture("torchvision", "squeezenet1_1", "torch.export", any_size=True),
    Architecture("torchvision", "lraspp_mobilenet_v3_large", "torch.export", options={"weights_backbone": None}),
    Architecture("detection", "maskrcnn_resnet50_fpn", "tracing", (3, 96, 128), options=RCNN),
    Architecture("detection", "fasterrcnn_mobilenet_v3_large_320_fpn", "tracing", (3, 96, 128), True, RCNN),
    Architecture("detection", "retinanet_resnet50_fpn", "tracing", (3, 96, 128), options=ONE_STAGE | {"min_size": 96}),
    Architecture("detection", "ssdlite320_mobilenet_v3_large", "tracing", (3, 96, 128), options=ONE_STAGE),
    Architecture("timm", "maxvit_pico_rw_256", "tracing", options=SMALL),
    Architecture("timm", "xcit_nano_12_p16_224", "tracing"),
    Architecture("timm", "densenet121", "tracing"),
    Architecture("timm", "levit_128s", "tracing", (3, 128, 128), options={"img_size": 128}),
    Architecture("timm", "edgenext_xx_small", "tracing"),
    Architecture("timm", "ghostnetv2_100", "tracing"),
    Architecture("timm", "tf_mixnet_s", "tracing", any_size=True),
    Architecture("timm", "resnest14d", "tracing", any_size=True),
    Architecture("timm", "eca_resnext26ts", "tracing"),
    Architecture("timm", "deit_tiny_distilled_patch16_224", "tracing", options=SMALL),
    Architecture("timm", "resmlp_12_224", "tracing", options=SMALL),
    Architecture("timm", "sequencer2d_s", "tracing", (3, 56, 56)),
    Architecture("torchvision", "googlenet", "tracing", options={"aux_logits": False, "init_weights": False}),
    Architecture("torchvision", "regnet_y_400mf", "tracing", any_size=True),
    Architecture("torchvision", "mobilenet_v2", "tracing", any_size=True),
    Architecture(
        "torchvision", "deeplabv3_mobilenet_v3_large", "tracing", (3, 64, 64), True, {"weights_backbone": None}
    ),
    Architecture("torchvision", "mc3_18", "tracing", (3, 4, 32, 32)),
]


def build(architecture):
    """Fresh networks have gains of zero and statistics that fit nothing, which would hide most of their layers."""
    create = timm.create_model if architecture.library == "timm" else torchvision.models.get_model
    net = create(architecture.name, **architecture.options).eval().requires_grad_(False)
    for parameter in net.parameters():
        if parameter.min() == parameter.max():
            parameter.uniform_(0.2, 0.4) if parameter.max() < 0.5 else parameter.uniform_(0.8, 1.2)
    for module in net.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.train().momentum = 1.0
    net(torch.rand(2 if architecture.detects else 8, *architecture.shape))
    return net


def prepare(folder, architecture):
    torch.manual_seed(0)
    batch = () if architecture.detects else (2,)
    first = torch.rand(*batch, *architecture.shape)
    second = torch.rand(*(1 for _ in batch), *architecture.shape[:-1], first.shape[-1] + 32 * architecture.any_size)
    axes = dict.fromkeys(range(len(batch)), "batch")
    if architecture.any_size:
        axes |= {first.dim() - 2: "height", first.dim() - 1: "width"}
    net = build(architecture)
    if architecture.detects:
        net = Call(net, lambda detector, image: tuple(detector([image])[0].values()))
    export(net, {"image": first}, folder, {"image": axes}, exporter=architecture.exporter)
    run = oracle(folder)
    for image in first, second:
        outputs = run({"image": image})
        assert all(output.size > 0 for output in outputs.values()), "an empty output would test nothing"


def examine(architecture, flags, half):
    """Returns whether all went well, and a line for each precision."""
    try:
        folder = cached(prepare, architecture, name=architecture.name)
    except Exception as error:
        return False, f"not exported {architecture.name}: {str(error)[:600]}"
    runs = {"FP32": conformance(folder, "--verbose", "--norm=5e-4", *flags)}
    if half and not architecture.detects:  # Rounding changes which of several random boxes survive.
        runs["FP16"] = conformance(folder, "--verbose", "--norm=5e-2", "--fp16", *flags)
    lines = [
        f"{key} {architecture.exporter:12} {run.stdout.strip().rpartition(chr(10))[0]}" for key, run in runs.items()
    ]
    return all(run.returncode == 0 for run in runs.values()), "\n".join(lines)


def quieten():
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)


def named(parts):
    return [each for each in ARCHITECTURES if any(part in each.name for part in parts or [""])]


def examine_all(chosen, jobs, check, *arguments):
    """Prints what `check` says of each architecture, and returns the exit status."""
    passed = 0
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), quieten) as pool:
        for done in as_completed(pool.submit(check, each, *arguments) for each in chosen):
            right, lines = done.result()
            passed += right
            print(lines, flush=True)
    print(f"{passed} of {len(chosen)} architectures passed")
    return 0 if 0 < passed == len(chosen) else 1


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("names", nargs="*", help="parts of the names to run; by default all")
    parser.add_argument("--fp16", action="store_true", help="check FP16 engines too")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments, flags = parser.parse_known_args()
    return examine_all(named(arguments.names), arguments.jobs, examine, flags, arguments.fp16)


if __name__ == "__main__":
    sys.exit(main())
