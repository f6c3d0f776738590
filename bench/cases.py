"""What is measured, and where its files live. Importing this does not import PyTorch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

USUAL_SEQUENCE = 128


@dataclass(frozen=True)
class Case:
    """A network at one input size, written NETWORK:BATCH or NETWORK:BATCH:SEQUENCE."""

    network: str
    batch: int
    sequence: int = USUAL_SEQUENCE

    @staticmethod
    def parse(text: str) -> "Case":
        network, *sizes = text.split(":")
        if network not in NETWORK_NAMES:
            raise ValueError(f"unknown network {network}")
        return Case(network, *map(int, sizes))

    def __str__(self) -> str:
        return f"{self.network}:{self.batch}" + ("" if self.sequence == USUAL_SEQUENCE else f":{self.sequence}")


REFERENCE_NETWORKS = ("resnet50", "yolov3", "unet", "bert", "vit")
# With the large batch for each.
OTHER_NETWORKS = {
    "mobilenet": 128,
    "convnext": 64,
    "resnext": 64,
    "swin": 64,
    "retinanet": 8,
    "deeplab": 8,
    "gpt2": 32,
    "whisper": 16,
}
NETWORK_NAMES = (*REFERENCE_NETWORKS, *OTHER_NETWORKS)

GPU_CASES = (
    Case("resnet50", 1),
    Case("resnet50", 8),
    Case("resnet50", 128),
    Case("yolov3", 1),
    Case("unet", 3),
    Case("bert", 1),
    Case("bert", 64),
    Case("vit", 1),
    Case("vit", 64),
)


OTHER_CASES = tuple(Case(network, batch) for network, large in OTHER_NETWORKS.items() for batch in (1, large))


def accuracy_cases(network: str) -> tuple[Case, Case]:
    """Two sizes for one engine to serve. They differ in every dynamic dimension."""
    return Case(network, 1), Case(network, 3, 57 if network == "bert" else USUAL_SEQUENCE)


@dataclass(frozen=True)
class Workspace:
    """A folder of exported models and, for each case, inputs and PyTorch's FP32 outputs as NAME.npy."""

    root: Path

    def model(self, network: str) -> Path:
        return self.root / network / "model.onnx"

    def folder(self, case: Case) -> Path:
        return self.root / case.network / "-".join(str(case).split(":")[1:])

    def inputs(self, case: Case) -> dict[str, Path]:
        return {file.stem: file for file in sorted(self.folder(case).glob("inputs/*.npy"))}

    def outputs(self, case: Case) -> dict[str, Path]:
        return {file.stem: file for file in sorted(self.folder(case).glob("outputs/*.npy"))}

    def shapes(self, case: Case) -> dict[str, tuple[int, ...]]:
        return {name: np.load(file, mmap_mode="r").shape for name, file in self.inputs(case).items()}
