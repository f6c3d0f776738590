"""PyTorch's two exporters, called as users call them."""

import torch


def export(net, inputs, folder, axes, *, exporter, outputs=None):
    """`inputs` are example tensors by name, and `axes` names the dynamic dimensions of each by position."""
    if exporter == "tracing":
        options = {"dynamo": False, "opset_version": 17, "dynamic_axes": axes}
    else:
        shapes = tuple(dict.fromkeys(axes.get(name, {}), torch.export.Dim.DYNAMIC) for name in inputs)
        options = {"dynamo": True, "dynamic_shapes": (shapes,) if isinstance(net, Call) else shapes, "verbose": False}
    with torch.no_grad():
        arguments = tuple(inputs.values())
        torch.onnx.export(
            net.eval(), arguments, folder / "model.onnx", input_names=list(inputs), output_names=outputs, **options
        )


class Call(torch.nn.Module):
    """Gives a network the flat inputs and outputs that ONNX needs: `function(net, *inputs)`."""

    def __init__(self, net, function):
        super().__init__()
        self.net, self.function = net, function

    def forward(self, *inputs):
        return self.function(self.net, *inputs)
