"""Runs Ultralytics and Polygraphy, as PyPI has them, over `import tensorrt` on a GPU. It needs the wheel and its alias.

YOLO11n is first trained for a few seconds to find coloured rectangles, since seeded weights give no clear boxes.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.ops import box_convert, box_iou

import harness
from cases import REFERENCE_NETWORKS, Case, Workspace

SIZE, COLOURS, STEPS = 640, 3, 300
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def scenes(count: int) -> dict[str, torch.Tensor]:
    """Each has a rectangle in every quarter, whose class is its colour."""
    images, classes = torch.rand(count, 3, SIZE, SIZE, device=DEVICE) / 3, torch.randint(COLOURS, (4 * count, 1))
    quarters = torch.cartesian_prod(*[torch.tensor([0.25, 0.75])] * 2).repeat(count, 1)
    boxes = torch.cat([quarters + (torch.rand(4 * count, 2) - 0.5) / 6, 0.08 + torch.rand(4 * count, 2) / 5], 1)
    for i, (left, top, right, bottom) in enumerate((box_convert(boxes, "cxcywh", "xyxy") * SIZE).int().tolist()):
        images[i // 4, int(classes[i]), top:bottom, left:right] += 0.6
    return {"img": images, "cls": classes.float(), "bboxes": boxes, "batch_idx": torch.arange(4.0 * count) // 4}


def train(file: Path) -> None:
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    net = DetectionModel("yolo11n.yaml", nc=COLOURS, verbose=False).to(DEVICE).train()
    net.args = get_cfg()
    optimiser = torch.optim.AdamW(net.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, STEPS, pct_start=0.1)
    for _ in range(STEPS):
        optimiser.zero_grad()
        net.loss({name: each.to(DEVICE) for name, each in scenes(8).items()})[0].sum().backward()
        optimiser.step()
        schedule.step()
    net.criterion = None
    torch.save({"model": net.eval().cpu(), "train_args": {}}, file)


def check_ultralytics(folder: Path) -> bool:
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=str(folder))
    from ultralytics import YOLO, utils

    (utils.USER_CONFIG_DIR / "Arial.ttf").touch()  # Otherwise it is downloaded.
    torch.manual_seed(0)
    weights, data, images = folder / "yolo11n.pt", folder / "data.yaml", folder / "images"
    train(weights)
    images.mkdir()
    for i, image in enumerate(scenes(32)["img"]):
        Image.fromarray((255 * image).byte().permute(1, 2, 0).cpu().numpy()).save(images / f"{i}.bmp")
    data.write_text(f"path: {folder}\ntrain: images\nval: images\nnc: {COLOURS}\n")

    def boxes(model: Path | str) -> list[torch.Tensor]:
        return [each.boxes.data for each in YOLO(model, task="detect").predict(images, conf=0.5, device=0)]

    expected, passed = boxes(weights), True
    harness.print_heading("Ultralytics", "Export", "PyTorch's boxes", "Ingot's", "Least IoU", "Mean IoU")
    for options in {"quantize": 16}, {"quantize": 8, "data": data}, {"quantize": 16, "dynamic": True, "nms": True}:
        found = boxes(YOLO(weights).export(format="engine", device=0, **options))
        overlaps = torch.cat(
            [
                torch.nn.functional.pad(box_iou(a[:, :4], b[:, :4]) * (a[:, 5:] == b[:, 5]), (0, 1)).amax(1)
                for a, b in zip(expected, found, strict=True)
            ]
        )
        name = " ".join(f"{key}={value}" for key, value in options.items() if key != "data")
        harness.print_row(name, len(overlaps), sum(map(len, found)), f"{overlaps.min():.3f}", f"{overlaps.mean():.3f}")
        passed &= len(overlaps) == sum(map(len, found)) and bool(overlaps.min() > 0.8)
    return passed


def polygraphy_verdicts(workspace: Workspace, network: str, folder: Path) -> list[str]:
    case, model, engine = Case(network, 1), workspace.model(network), folder / f"{network}.engine"
    harness.export(workspace, [case], 2)
    shapes = [f"{name}:{list(np.load(file).shape)}".replace(" ", "") for name, file in workspace.inputs(case).items()]

    def passes(*command: str | Path) -> bool:
        program = [sys.executable, "-c", "import sys; from polygraphy.tools import main; sys.exit(main())"]
        done = subprocess.run([*program, *command], capture_output=True, text=True, check=False)
        if done.returncode:
            said = [line for line in (done.stdout + done.stderr).splitlines() if not line.startswith(" " * 12)]
            print(*said[-40:], sep="\n", file=sys.stderr)
        return done.returncode == 0

    run = "run", model, "--trt", "--onnxrt"
    # Its default of 1e-5 is about what FP32's own rounding gives.
    verdict = "passed" if passes(*run) else "passed at 1e-3" if passes(*run, "--atol=1e-3") else "failed"
    others = (
        passes("convert", model, "--fp16", "-o", engine, "--input-shapes", *shapes),
        passes("inspect", "model", engine, "--show", "layers"),
        passes("inspect", "model", model, "--display-as=trt", "--show", "layers", "attrs"),
    )
    return [verdict, *("passed" if each else "failed" for each in others)]


def main() -> int:
    workspace = Workspace(harness.argument_parser(__doc__).parse_args().work)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        jobs = {name: pool.submit(polygraphy_verdicts, workspace, name, Path(folder)) for name in REFERENCE_NETWORKS}
        passed = check_ultralytics(Path(folder))
        harness.print_heading("Polygraphy", "Network", "run", "convert", "inspect engine", "inspect network")
        for name, job in jobs.items():
            harness.print_row(name, *job.result())
            passed &= "failed" not in job.result()
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
