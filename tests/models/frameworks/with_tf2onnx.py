"""Writes Keras models as tf2onnx converts them, into the current folder, each with inputs of several sizes."""

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from keras import applications, layers
from samples import noise, save_feeds


def stack(*members):
    return lambda: keras.Sequential(members)


def attend():
    attention, norm = layers.MultiHeadAttention(2, 8), layers.LayerNormalization()
    x = keras.Input((None, 8))
    return keras.Model(x, norm(x + attention(x, x, use_causal_mask=True)))


def backbone(make):
    return lambda: make(include_top=False, weights=None, input_shape=(None, None, 3))


def detect(x):
    corners = tf.concat([x[0, :, :2], x[0, :, :2] + tf.abs(x[0, :, 2:4])], 1)
    return tf.gather(corners, tf.image.non_max_suppression(corners, x[0, :, 4], 5, 0.3))


IMAGES, STEPS = ((1, 64, 64, 3), (2, 75, 96, 3)), ((2, 9, 8), (1, 14, 8))
MODELS = {
    "mobilenet_v3": (backbone(applications.MobileNetV3Small), IMAGES),
    "resnet": (backbone(applications.ResNet50V2), IMAGES),
    "transposed": (stack(layers.SeparableConv2D(4, 3, 2, "same"), layers.Conv2DTranspose(2, 3, 2, "same")), IMAGES),
    "pooled": (stack(layers.AveragePooling2D(3, 2, "same"), layers.UpSampling2D(2, interpolation="bilinear")), IMAGES),
    "group_norm": (stack(layers.Conv2D(8, 3, dilation_rate=2), layers.GroupNormalization(2)), IMAGES),
    "lstm": (stack(layers.Bidirectional(layers.LSTM(6, return_sequences=True))), STEPS),
    "gru": (stack(layers.Masking(), layers.GRU(6)), STEPS),
    "causal": (stack(layers.Conv1D(4, 3, padding="causal", dilation_rate=2), layers.GlobalMaxPooling1D()), STEPS),
    "attention": (attend, STEPS),
    "nms": (lambda: detect, STEPS),
    "masked": (lambda: lambda x: tf.cumsum(tf.boolean_mask(x, x[..., 0] > 0)), STEPS),
    "top": (lambda: lambda x: tf.gather(x, tf.math.top_k(x[..., 0], 3).indices, batch_dims=1), STEPS),
    "halved": (lambda: lambda x: tf.while_loop(lambda y: tf.reduce_max(y) > 0.1, lambda y: [y / 2], [x]), STEPS),
}

for name, (make, shapes) in MODELS.items():
    keras.utils.set_random_seed(0)
    net = make()
    net(tf.constant(np.zeros(shapes[0], np.float32)))
    signature = [tf.TensorSpec([None] * (len(shapes[0]) - 1) + [shapes[0][-1]], name="x")]
    save_feeds(name, [{"x": noise(shape)} for shape in shapes])
    tf2onnx.convert.from_function(tf.function(net.__call__), signature, opset=17, output_path=f"{name}/model.onnx")
