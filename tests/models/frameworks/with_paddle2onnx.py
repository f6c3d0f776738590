"""Writes PaddlePaddle's models as paddle2onnx converts them, into the current folder."""

import paddle
from paddle import nn
from paddle.vision import models
from samples import noise, save_feeds


class Call(nn.Layer):
    def __init__(self, net, function):
        super().__init__()
        self.net, self.function = net, function

    def forward(self, x):
        return self.function(self.net, x)


IMAGES = (None, 3, None, None), (1, 3, 64, 64), (2, 3, 96, 128)
STEPS = (None, None, 8), (2, 9, 8), (1, 14, 8)
MODELS = {
    "mobilenet_v3": (lambda: models.mobilenet_v3_small(num_classes=10), IMAGES),
    "resnet": (lambda: models.resnet18(num_classes=10), IMAGES),
    "upsampled": (lambda: nn.Sequential(nn.Conv2DTranspose(3, 4, 3, 2), nn.InstanceNorm2D(4), nn.PReLU(4)), IMAGES),
    "resized": (lambda: nn.Sequential(nn.Upsample((40, 50), mode="bilinear"), nn.MaxPool2D(3, 2)), IMAGES),
    "lstm": (lambda: Call(nn.LSTM(8, 6, 2, "bidirect"), lambda net, x: net(x)[0]), STEPS),
    "transformer": (lambda: nn.TransformerEncoderLayer(8, 2, 16, activation="gelu"), STEPS),
    "top": (lambda: Call(nn.Linear(8, 8), lambda net, x: paddle.topk(net(x), 3, 1)[0]), STEPS),
}

for name, (make, (declared, *shapes)) in MODELS.items():
    paddle.seed(0)
    net = make()
    net.eval()
    save_feeds(name, [{"x": noise(shape)} for shape in shapes])
    paddle.onnx.export(net, f"{name}/model", [paddle.static.InputSpec([*declared], name="x")], opset_version=17)
