"""What exporters, optimisers, quantisers and converters write, against ONNX Runtime, from one engine for all sizes."""

import shutil

import numpy as np
import onnxruntime
import onnxslim
import pytest
import skl2onnx
import torch
from onnxconverter_common import float16
from onnxruntime import quantization
from onnxruntime.transformers.optimizer import optimize_model
from sklearn import decomposition, ensemble, linear_model, naive_bayes, neighbors, neural_network, preprocessing, svm
from sklearn.pipeline import make_pipeline
from torch import nn
from torch.nn import functional as F
from transformers import BertConfig, BertModel

import onnx
from exporters import Call, export
from onnx_folders import check, oracle

# ---- PyTorch, on x [batch, 4, length]


def with_part_set(x):
    y = x.clone()
    y[:, 1:3, ::2] = 7
    y[y < -1] = 0
    return y


def as_complex(x):
    return torch.view_as_complex(x[:, :2].transpose(1, 2).contiguous())


IDIOMS = {
    "squeeze_an_axis": lambda x: x.squeeze(0).relu(),
    "squeeze_all": lambda x: x.mean(2, keepdim=True).squeeze(),
    "mask": lambda x: x[x > 0.5],
    "nonzero": lambda x: x.flatten()[(x.flatten() > 1).nonzero().squeeze(1)],
    "assign": with_part_set,
    "repeat_interleave": lambda x: x.repeat_interleave((x[0, 0] > 0).long() + 1, dim=2),
    "split": lambda x: x.split(4, 2)[-1],
    "chunk": lambda x: torch.cat(x.chunk(2, 2)[::-1], 2),
    "unbind": lambda x: torch.stack(x.unbind(1)[::-1]),
    "unfold": lambda x: F.unfold(x[..., None], (3, 1)),
    "roll_and_flip": lambda x: x.roll(2, 2).flip(1, 2),
    "sort": lambda x: x.gather(2, x.argsort(2, descending=True)).cumsum(2),
    "top_k": lambda x: x.topk(3).values,
    "unique": lambda x: torch.unique((x * 2).round()),
    "one_hot": lambda x: F.one_hot(x.argmax(1), 4).float(),
    "scatter_add": lambda x: torch.zeros_like(x).scatter_add(1, (x > 0).long(), x),
    "index_add": lambda x: x.index_put((torch.tensor([0, 0]),), x[:1] * 2, accumulate=True),
    "causal": lambda x: F.scaled_dot_product_attention(*[x.transpose(1, 2)[:, None]] * 3, is_causal=True),
    "diagonal": lambda x: (x.transpose(1, 2) @ x).diagonal(1, 1, 2),
    "einsum": lambda x: torch.einsum("bci,bcj->bij", x, x).tril(),
    "distances": lambda x: torch.cdist(x, x + 1),
    "resize": lambda x: F.interpolate(x, scale_factor=1.7, mode="linear"),
    "resize_like": lambda x: F.interpolate(x[..., ::2], size=x.shape[2]) + x,
    "pad_to_a_multiple": lambda x: F.pad(x, (0, -x.shape[2] % 4)).unflatten(2, (-1, 4)),
    "reflect": lambda x: F.pad(x, (2, 3), "reflect"),
    "pool": lambda x: F.max_pool1d(x, 3, 2, ceil_mode=True) + F.adaptive_avg_pool1d(x, 1),
    "norms": lambda x: F.group_norm(x, 2) + F.normalize(x, dim=2) + x.std(2, keepdim=True),
    "positions": lambda x: x + torch.arange(x.shape[2]) * torch.linspace(0, 1, x.shape[2]),
    "integers": lambda x: (x * 9).long() // 4 + (x * 9).long() % 3,
    "angles": lambda x: torch.atan2(x, x.flip(1)) + x.logsumexp(1, keepdim=True),
    "spectrum": lambda x: torch.fft.rfft(x).abs(),
    "complex": lambda x: torch.view_as_real(as_complex(x) * as_complex(x)),
}


def check_on(folder, feeds, *flags):
    try:
        run = oracle(folder)
        for each in feeds:
            run(each)
    except Exception as error:
        pytest.skip(f"ONNX Runtime cannot run it: {error}")
    check(folder, *flags)


@pytest.mark.parametrize("exporter", ["tracing", "dynamo"])
@pytest.mark.parametrize("idiom", IDIOMS)
def test_pytorch(tmp_path, idiom, exporter):
    torch.manual_seed(0)
    net = Call(None, lambda _, x: IDIOMS[idiom](x))
    try:
        export(net, {"x": torch.randn(2, 4, 10)}, tmp_path, {"x": {0: "batch", 2: "length"}}, exporter=exporter)
    except Exception as error:
        pytest.skip(f"PyTorch cannot export it: {error}")
    shapes = (2, 4, 10), (3, 4, 11), (1, 4, 9)
    check_on(tmp_path, [{"x": torch.randn(shape).numpy()} for shape in shapes], "--atol=1e-4")


# ---- Tools that rewrite a model


def vision():
    layers = (
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU6(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 16, 3, groups=8),
    )
    net = nn.Sequential(*layers, nn.Hardswish(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 32), nn.Tanh())
    return net, lambda n: {"x": torch.randn(n, 3, 16, 16)}, {"x": {0: "batch"}}


def text():
    sizes = {"vocab_size": 100, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = BertConfig(**sizes, intermediate_size=128, attn_implementation="eager")
    net = Call(BertModel(config), lambda net, ids, mask, kinds: net(ids, mask, kinds).last_hidden_state)

    def feed(n):
        ids = torch.randint(100, (n, 4 + n))
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "token_type_ids": ids % 2}

    return net, feed, {name: {0: "batch", 1: "tokens"} for name in feed(1)}


def speech():
    net = Call(nn.LSTM(32, 32, bidirectional=True), lambda net, x: net(x)[0])
    return net, lambda n: {"x": torch.randn(n + 4, 1, 32)}, {"x": {0: "frames"}}


def optimise(source, target, _):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = target
    onnxruntime.InferenceSession(source, options)


def fuse_transformer(source, target, _):
    optimize_model(source, "bert", 4, 64, opt_level=1).save_model_to_file(target)


def quantise_dynamically(source, target, _):
    quantization.quantize_dynamic(source, target, reduce_range=True)


def quantise_statically(form):
    def rewrite(source, target, feeds):
        class Reader(quantization.CalibrationDataReader):
            left = iter(feeds)

            def get_next(self):
                return next(self.left, None)

        quantization.quantize_static(
            source,
            target,
            Reader(),
            form,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    return rewrite


def four_bits(source, target, _):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    tool = MatMulNBitsQuantizer(onnx.load(source), block_size=32, op_types_to_quantize=("MatMul", "Gather"))
    tool.process()
    tool.model.save_model_to_file(target)


def halve(source, target, _):
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def slim(source, target, _):
    onnxslim.slim(source, target)


REWRITES = {
    "optimised": ([optimise], 1e-4),
    "fused": ([fuse_transformer], 1e-4),
    "slimmed": ([slim], 1e-4),
    "halved": ([halve], 5e-3),
    "four_bits": ([four_bits], 1e-4),
    "dynamic": ([quantise_dynamically], 2e-2),
    "dynamic_optimised": ([quantise_dynamically, optimise], 2e-2),
    "fused_dynamic": ([fuse_transformer, quantise_dynamically], 2e-2),
    "pairs": ([quantise_statically(quantization.QuantFormat.QDQ)], 3e-2),
    "pairs_optimised": ([quantise_statically(quantization.QuantFormat.QDQ), optimise], 3e-2),
    "operators": ([quantise_statically(quantization.QuantFormat.QOperator)], 3e-2),
}


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("network", [vision, text, speech])
def test_rewritten_models(tmp_path, network, rewrite):
    torch.manual_seed(0)
    (net, feed, axes), (steps, limit) = network(), REWRITES[rewrite]
    export(net, feed(2), tmp_path, axes, exporter="tracing")
    feeds = [{name: value.numpy() for name, value in feed(n).items()} for n in (1, 3)]
    for step in steps:
        try:
            step(
                str(shutil.move(tmp_path / "model.onnx", tmp_path / "before.onnx")), str(tmp_path / "model.onnx"), feeds
            )
        except Exception as error:
            pytest.skip(f"the tool fails: {error}")
    check_on(tmp_path, feeds, f"--norm={limit}")


# ---- scikit-learn

ESTIMATORS = [
    linear_model.LogisticRegression(),
    linear_model.Ridge(),
    naive_bayes.GaussianNB(),
    neighbors.KNeighborsClassifier(),
    neural_network.MLPClassifier(max_iter=20, random_state=0),
    svm.SVC(probability=True, random_state=0),
    svm.SVC(),
    svm.SVR(),
    svm.LinearSVC(),
    ensemble.RandomForestClassifier(21, random_state=0),
    ensemble.ExtraTreesRegressor(20, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0),
    ensemble.HistGradientBoostingRegressor(max_iter=20),
    ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
    ensemble.IsolationForest(n_estimators=5, random_state=0),
    make_pipeline(
        preprocessing.Normalizer(), decomposition.PCA(3), preprocessing.KBinsDiscretizer(encode="onehot-dense")
    ),
]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_scikit_learn(tmp_path, estimator, classes):
    generator = np.random.default_rng(0)
    x = generator.standard_normal((400, 6), np.float32)
    labels = (x[:, :classes] + generator.standard_normal((400, classes))).argmax(1)
    pipeline = make_pipeline(preprocessing.StandardScaler(), estimator).fit(x[:300], labels[:300])
    try:
        model = skl2onnx.to_onnx(pipeline, x[:1], target_opset={"": 18, "ai.onnx.ml": 3})
    except Exception as error:
        pytest.skip(f"skl2onnx cannot convert it: {str(error)[:200]}")
    onnx.save(model, tmp_path / "model.onnx")
    check_on(tmp_path, [{"X": x[:1]}, {"X": x[300:]}], "--atol=1e-4")
