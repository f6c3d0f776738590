"""For agreement.py: the pretrained model, and ONNX Runtime's static INT8 of it. Each result is kept in a file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from numpy.typing import NDArray
from onnxruntime import quantization


class FromPixels(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = timm.create_model("resnet50.a1_in1k", pretrained=True)
        self.mean, self.std = (
            255 * torch.tensor(self.net.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std")
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.net((image.float() - self.mean) / self.std)


class Batches(quantization.CalibrationDataReader):
    """Its histograms would otherwise hold every activation of every crop at once."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.crops = np.concatenate([np.load(file) for file in files])
        self.set_range(0, len(self))

    def __len__(self) -> int:
        return len(self.crops)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.left = [{"image": crop[None]} for crop in self.crops[start_index:end_index]]

    def get_next(self) -> dict[str, NDArray[np.uint8]] | None:
        return self.left.pop() if self.left else None


def export_resnet(file: Path) -> Path:
    if not file.exists():
        axes = {"image": {0: "batch"}, "logits": {0: "batch"}}
        example = (torch.zeros(2, 3, 224, 224, dtype=torch.uint8),)
        names = {"input_names": ["image"], "output_names": ["logits"]}
        torch.onnx.export(
            FromPixels().eval(), example, file, dynamo=False, opset_version=17, dynamic_axes=axes, **names
        )
    return file


def quantise(model: Path, crops: Sequence[Path], method: str) -> Path:
    """UINT8 activations and INT8 weights for each channel. The logits stay in floats, where they cannot tie."""
    name, _, percentile = method.partition(":")
    file = model.with_name(f"ort-{name}{percentile}.onnx")
    if not file.exists():
        methods = quantization.CalibrationMethod
        options = {"CalibStridedMinMax": 10, "OpTypesToExcludeOutputQuantization": ["Gemm"]}
        quantization.quantize_static(
            model,
            file,
            Batches(crops),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            calibrate_method={"minmax": methods.MinMax, "entropy": methods.Entropy, "percentile": methods.Percentile}[
                name
            ],
            extra_options=options | ({"CalibPercentile": float(percentile)} if percentile else {}),
        )
    return file


def logits(model: Path, crops: Sequence[Path]) -> NDArray[np.float32]:
    file = model.with_name(f"{model.stem}-{len(crops)}.npy")
    if not file.exists():
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.x64quantprecision", "1")  # Without VNNI, its sums would saturate.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(model, options)
        np.save(file, np.concatenate([session.run(None, {"image": np.load(each)})[0] for each in crops]))
    return np.load(file)
