"""Times work whose shapes change, in FP16 on a GPU: texts and images of many sizes, and detectors with their NMS."""

import argparse
import json
import multiprocessing
import re
import shutil
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch import Tensor, nn

import harness
from harness import CORES, Failure
from suites.deployed import from_timm, settled, yolo
from suites.workload import Formula


@dataclass(frozen=True)
class Exported:
    flags: tuple[str, ...]  # For the build.
    shapes: tuple[str, ...] = ()  # To take in turn. With none, it runs on image.npy.


def ranges(*shapes: str) -> tuple[str, ...]:
    return tuple(f"--{end}Shapes=*:{shape}" for end, shape in zip(("min", "opt", "max"), shapes, strict=True))


def trace(net: nn.Module, image: Tensor, folder: Path, axes: dict[int, str] | None = None) -> None:
    np.save(folder / "image.npy", image.numpy())
    torch.onnx.export(
        net.eval(),
        (image,),
        folder / "model.onnx",
        dynamo=False,
        opset_version=18,
        input_names=["image"],
        dynamic_axes={"image": axes} if axes else None,
    )


def texts(folder: Path) -> Exported:
    from transformers import BertConfig, BertModel

    net = Formula(lambda net, ids, mask: net(ids, mask).last_hidden_state, BertModel(BertConfig())).eval()
    padded = torch.randint(1000, 20000, (2, 64)), (torch.arange(64) < torch.tensor([[40], [64]])).long()
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    torch.onnx.export(net, padded, folder / "model.onnx", dynamic_shapes={"inputs": (sizes, sizes)}, verbose=False)
    dice = np.random.default_rng(0)
    return Exported(
        ranges("1x1", "4x128", "32x512"), tuple(f"{dice.integers(1, 9)}x{dice.integers(8, 257)}" for _ in range(200))
    )


def images(net: nn.Module, folder: Path) -> Exported:
    trace(net, torch.randn(1, 3, 320, 320), folder, {2: "height", 3: "width"})
    sides = range(320, 961, 64)
    return Exported(
        ranges("1x3x128x128", "1x3x640x640", "1x3x1280x1280"), tuple(f"1x3x{h}x{w}" for h in sides for w in sides)
    )


def fixed(net: nn.Module, side: int, folder: Path) -> Exported:
    torch.manual_seed(1)
    trace(net, torch.rand(1, 3, side, side), folder)
    return Exported(())


def yolo_with_nms(folder: Path, is_busy: bool) -> Exported:
    """The seeded scores saturate, so none passes the 300th. In a busy scene they are scaled down until 300 do."""
    net = yolo("yolo11n.yaml").eval()
    torch.manual_seed(1)
    image = torch.rand(1, 3, 640, 640)  # The one that is timed.
    while (least := float(net(image)[0, 4:].amax(0).topk(300).values[-1])) > 0.5 and is_busy:
        for name, weights in net.named_parameters():
            weights /= 4 if re.search(r"cv3\.\d\.2\.weight", name) else 1

    def detect(net: nn.Module, x: Tensor) -> Tensor:
        rows = net(x)[0].T
        scores, classes = rows[:, 4:].max(1)
        corners = torchvision.ops.box_convert(rows[:, :4], "cxcywh", "xyxy")
        boxes, classes, scores = (each[scores > least] for each in (corners, classes, scores))
        kept = torchvision.ops.nms(boxes + 1000 * classes[:, None], scores, 0.5)[:100]
        return torch.cat([boxes[kept], scores[kept, None]], 1)

    return fixed(Formula(detect, net), 640, folder)


def mask_rcnn(folder: Path) -> Exported:
    net = torchvision.models.detection.maskrcnn_resnet50_fpn_v2(
        weights_backbone=None, box_score_thresh=0.0, box_nms_thresh=1.0, box_detections_per_img=1000
    )
    settled(net.backbone, 2, 3, 320, 320)
    heads = net.roi_heads
    mask_head, heads.mask_head = heads.mask_head, None
    torch.manual_seed(1)
    least = float(
        net.eval()(torch.rand(1, 3, 800, 800))[0]["scores"][-1]
    )  # About 1,000 candidates, as in a busy scene.
    heads.mask_head, heads.score_thresh, heads.nms_thresh, heads.detections_per_img = mask_head, least, 0.5, 100
    torch.save(net, folder / "peer.pt")
    return fixed(net, 800, folder)


CASES: dict[str, Callable[[Path], Exported]] = {
    "bert": texts,
    "yolo11n": lambda folder: images(yolo("yolo11n.yaml", dynamic=True), folder),
    "tf_efficientnet_b0": lambda folder: images(from_timm("tf_efficientnet_b0", 224), folder),
    "yolo11n_fixed": lambda folder: fixed(yolo("yolo11n.yaml"), 640, folder),
    "yolo11n_with_nms": lambda folder: yolo_with_nms(folder, False),
    "yolo11n_with_busy_nms": lambda folder: yolo_with_nms(folder, True),
    "mask_rcnn": mask_rcnn,
}


def export(name: str, folder: Path) -> Exported:
    warnings.simplefilter("ignore")
    torch.set_num_threads(max(1, CORES // 4))
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    record = folder / "exported.json"
    if not record.exists():
        with torch.no_grad():
            record.write_text(json.dumps(astuple(CASES[name](folder))))
    return Exported(*map(tuple, json.loads(record.read_text())))


def eager_ms(folder: Path) -> float:
    net, image = (
        torch.load(folder / "peer.pt", weights_only=False).cuda(),
        torch.from_numpy(np.load(folder / "image.npy")).cuda(),
    )
    times = []
    with torch.no_grad(), torch.autocast("cuda", torch.half):
        for _ in range(7):
            start = time.perf_counter()
            net(image)
            torch.cuda.synchronize()
            times.append(1000 * (time.perf_counter() - start))
    return float(np.median(times))


def report(name: str, exported: Exported, options: argparse.Namespace) -> None:
    folder = options.work / "varying" / name
    shutil.rmtree(folder / "cache", ignore_errors=True)

    def run(*command: str | Path) -> str:
        return harness.run(command, options.timeout, folder, INGOT_CACHE_DIR=str(folder / "cache"))

    start = time.perf_counter()
    log = run(
        options.ingotexec,
        "--onnx=model.onnx",
        "--fp16",
        "--saveEngine=engine",
        "--skipInference",
        *exported.flags,
        *options.flags,
    )
    build_s, feed = time.perf_counter() - start, () if exported.shapes else ("--loadInputs=image:image.npy",)
    log += run(
        options.ingotexec,
        "--loadEngine=engine",
        "--noDataTransfers",
        "--duration=0.3",
        "--iterations=3",
        "--dumpProfile",
        *feed,
    )
    (folder / "run.txt").write_text(log)
    turns = (
        json.loads(run(options.ingotexec.with_name("ingot-shapes"), "engine", *exported.shapes))
        if exported.shapes
        else None
    )
    harness.print_row(
        name,
        f"{build_s:.1f}",
        re.findall(r"GPU Compute Time: .*?median = (\S+) ms", log)[0],
        *((turns["new"], turns["repeated"], f"{turns['new'] / turns['repeated']:.2f}x") if turns else "---"),
        f"{eager_ms(folder):.1f}" if (folder / "peer.pt").exists() else "-",
    )


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options, failed = parser.parse_args(), False
    with ProcessPoolExecutor(max(1, CORES // 2), multiprocessing.get_context("spawn")) as pool:
        exports = {name: pool.submit(export, name, options.work / "varying" / name) for name in options.cases}
    columns = "Case", "Build, s", "Usual shape, ms", "New shapes, ms", "Repeated, ms", "Ratio", "Eager PyTorch, ms"
    harness.print_heading("Shapes that change", *columns)
    for name, exported in exports.items():
        try:
            report(name, exported.result(), options)
        except Failure as failure:
            harness.report_failure(name, failure)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
