"""Fills a workspace with one network's ONNX model and the inputs and expected outputs of its cases.

    python export.py WORKSPACE NETWORK:BATCH ...

Files that are there already are kept. Each appears under its name only once it is complete.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import networks
from cases import Case, Workspace


def export_model(net: nn.Module, name: str, file: Path) -> None:
    inputs = networks.example_inputs(Case(name, 2))
    axes = {key: {0: "batch", 1: "sequence"} if value.dim() == 2 else {0: "batch"} for key, value in inputs.items()}
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(".partial")
    torch.onnx.export(
        net,
        tuple(inputs.values()),
        partial,
        dynamo=False,
        opset_version=17,
        input_names=list(inputs),
        output_names=list(networks.NETWORKS[name].outputs),
        dynamic_axes=axes,
    )
    partial.rename(file)


def save_tensors(tensors: dict[str, Tensor], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, tensor in tensors.items():
        np.save(folder / f"{name}.npy", tensor.cpu().contiguous().numpy())


def export_case(net: nn.Module, case: Case, folder: Path) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    inputs = networks.example_inputs(case)
    result = net.to(device)(*(value.to(device) for value in inputs.values()))
    outputs = result if isinstance(result, tuple) else (result,)
    partial = folder.with_suffix(".partial")
    save_tensors(inputs, partial / "inputs")
    save_tensors(dict(zip(networks.NETWORKS[case.network].outputs, outputs, strict=True)), partial / "outputs")
    partial.rename(folder)


def main() -> None:
    workspace, cases = Workspace(Path(sys.argv[1])), [Case.parse(text) for text in sys.argv[2:]]
    name = cases[0].network
    torch.backends.cudnn.allow_tf32 = False  # The references are true FP32.
    torch.set_grad_enabled(False)
    net = networks.build(name)
    if not workspace.model(name).exists():
        export_model(net, name, workspace.model(name))
    for case in cases:
        if not workspace.folder(case).exists():
            export_case(net, case, workspace.folder(case))


if __name__ == "__main__":
    main()
