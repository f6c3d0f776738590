"""timm's pretrained ResNet-50 as an ONNX model, written from its weights so that PyTorch is not needed."""

import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import onnx
from onnx_folders import parse


def read_weights() -> dict[str, np.ndarray]:
    data = Path(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name.replace(".", "_"): np.frombuffer(
            data, np.float32, np.prod(entry["shape"]), start + entry["data_offsets"][0]
        ).reshape(entry["shape"])
        for name, entry in json.loads(data[8:start]).items()
        if entry.get("dtype") == "F32"
    }


def resnet50() -> onnx.ModelProto:
    weights, lines = read_weights(), []

    def node(text: str) -> str:
        lines.append(f"v{len(lines)} = {text}")
        return f"v{len(lines) - 1}"

    def layer(x: str, conv: str, norm: str, stride: int = 1) -> str:
        pads = [weights[f"{conv}_weight"].shape[-1] // 2] * 4
        x = node(f"Conv<strides = {[stride] * 2}, pads = {pads}>({x}, {conv}_weight)")
        return node(f"BatchNormalization({x}, {norm}_weight, {norm}_bias, {norm}_running_mean, {norm}_running_var)")

    x = node(f"Relu({layer('image', 'conv1', 'bn1', 2)})")
    x = node(f"MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>({x})")
    for stage, blocks in enumerate((3, 4, 6, 3), 1):
        for block in range(blocks):
            name, stride = f"layer{stage}_{block}", 2 if block == 0 and stage > 1 else 1
            y = node(f"Relu({layer(x, f'{name}_conv1', f'{name}_bn1')})")
            y = node(f"Relu({layer(y, f'{name}_conv2', f'{name}_bn2', stride)})")
            y = layer(y, f"{name}_conv3", f"{name}_bn3")
            if block == 0:
                x = layer(x, f"{name}_downsample_0", f"{name}_downsample_1", stride)
            x = node(f"Relu({node(f'Add({x}, {y})')})")
    x = node(f"Flatten({node(f'GlobalAveragePool({x})')})")
    lines.append(f"logits = Gemm<transB = 1>({x}, fc_weight, fc_bias)")
    model = parse(f"(float[1, 3, 224, 224] image) => (float[1, 1000] logits) {{ {' '.join(lines)} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(values, name) for name, values in weights.items())
    return model
