"""torch.compile must do all that PyTorch does without it. On the GPU if there is one."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.nn import functional

import ingot

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
OPTIONS = {"effort": 0, "tf32": False, "engine_cache": False}


@pytest.fixture(autouse=True)
def builds(monkeypatch):
    """The engines that the test has built."""
    engines, build = [], ingot.Engine.build

    def recording(*arguments, **options):
        engines.append(build(*arguments, **options))
        return engines[-1]

    monkeypatch.setattr(ingot.Engine, "build", recording)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield engines


def compiled(function, dynamic=None, **options):
    return torch.compile(function, backend="ingot", fullgraph=True, dynamic=dynamic, options=OPTIONS | options)


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype)


def positions(*values):
    return torch.tensor(values, device=DEVICE)


def assert_same(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance, check_stride=True, equal_nan=True)


def assert_agrees(fast, function, *inputs, tolerance=1e-4):
    """In its results, and in what it does to its inputs."""
    ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    assert_same(fast(*ours), function(*theirs), tolerance)
    assert_same(ours, theirs, tolerance)


CHANGES = {
    "columns": lambda y: y[:, :2].mul_(32),
    "row": lambda y: y[-1].zero_(),
    "steps": lambda y: y[::2, 1::2].add_(5),
    "transposed": lambda y: y.t()[1].sub_(y[:, 0]),
    "flat": lambda y: y.view(-1)[3:7].fill_(2),
    "chunk": lambda y: y.chunk(2, 1)[1].sigmoid_(),
    "unbound": lambda y: y.unbind(1)[2].neg_(),
    "diagonal": lambda y: y.diagonal().mul_(0),
    "strided": lambda y: y.as_strided((2, 2), (5, 1), 1).add_(9),
    "narrow": lambda y: y.narrow(1, 1, 2).copy_(y[:, :1] * 3),
    "detached": lambda y: y.detach().unsqueeze(0).clamp_(min=1),
    "masked": lambda y: y[1:].__setitem__(y[1:] > 1, -1.0),
    "indexed": lambda y: y[:, 1:].__setitem__((slice(None), torch.arange(2, device=y.device) * 2), 7.0),
    "out": lambda y: torch.add(y[0], 2, out=y[1]),
    "bits": lambda y: y.view(torch.int32).bitwise_and_(0x7FFFFFFF),
    "activation": lambda y: functional.relu(y[:2], inplace=True),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_in_place_reaches_every_alias(change, builds):
    def function(x):
        y = x + 1
        earlier = y[:, 1:]
        change(y)
        change(x)
        return y, earlier * 2, x.sum(0)

    assert_agrees(compiled(function), function, normal(3, 4))
    assert builds


def test_changes_in_place_follow_dynamic_sizes(builds):
    def function(x):
        y = x * 2
        y[1:-1, -1] += x[2:, 0]
        y[:, 1:].mul_(x.shape[0])
        return y

    fast = compiled(function, dynamic=True)
    assert_agrees(fast, function, normal(5, 4))
    first_builds = len(builds)
    for shape in (9, 7), (6, 11):
        assert_agrees(fast, function, normal(*shape))
    assert len(builds) == first_builds > 0


def test_inputs_may_overlap():
    def function(a, b):
        a.add_(1)
        return b * 2

    ours = normal(6)
    theirs = ours.clone()
    assert_same(compiled(function)(ours[:4], ours[2:]), function(theirs[:4], theirs[2:]))
    assert_same(ours, theirs)


def test_outputs_share_memory_where_pytorchs_do():
    def function(x):
        y = x + 1
        return x, x[1:].t(), y, y[0], y.clone(), x.clone(), x + 0

    def after_writing(outputs):
        outputs[0].mul_(3)
        outputs[2].mul_(5)
        return outputs

    fast = compiled(function)
    assert_agrees(lambda x: after_writing(fast(x)), lambda x: after_writing(function(x)), normal(3, 4))


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(8, 4))
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))

    def forward(self, x, position):
        self.seen[position] = x
        self.calls += 1
        return self.seen[: position + 1].sum(0) * self.calls


def test_buffers_are_updated_with_no_new_engine_for_each_call(builds):
    ours, theirs = Cache().to(DEVICE), Cache().to(DEVICE)
    fast = compiled(ours)
    for position in range(7):
        assert_agrees(fast, theirs, normal(4), position)
    assert_same(ours.state_dict(), theirs.state_dict())
    assert len(builds) <= 3


def network():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(8, 4)).to(DEVICE).eval()


def test_batch_norm_keeps_its_statistics_in_training():
    ours = network().train()
    theirs, fast = copy.deepcopy(ours), compiled(ours)
    for _ in range(2):
        assert_agrees(fast, theirs, normal(2, 3, 9, 9))
    assert_same(ours.state_dict(), theirs.state_dict())


def step(model):
    for weight in model.parameters():
        weight.grad = torch.ones_like(weight)
    torch.optim.SGD(model.parameters(), lr=0.1, fused=True).step()


UPDATES = {
    "data": lambda model: model[0].weight.data.add_(1),
    "new data": lambda model: setattr(model[0].weight, "data", normal(8, 3, 3, 3)),
    "one element": lambda model: model[5].bias.data[3:].add_(1),
    "swapped rows": lambda model: model[5].weight.data.copy_(model[5].weight.flip(0)),
    "adapter": lambda model: model[5].weight.data.addmm_(normal(4, 2), normal(2, 8)),
    "buffer": lambda model: model[1].running_var.data.mul_(9),
    "state": lambda model: model.load_state_dict(network().state_dict()),
    "assigned state": lambda model: model.load_state_dict(network().state_dict(), assign=True),
    "optimiser": step,
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_every_change_to_a_weight_is_seen(mode):
    with mode():
        model, x = network(), normal(2, 3, 9, 9)
        fast, shared = compiled(model), torch.from_dlpack(model[5].bias.detach())
        for name, update in {"shared memory": lambda _: shared.add_(1), **UPDATES}.items():
            before = fast(x)
            update(model)
            assert not torch.allclose(model(x), before, atol=1e-3), name
            assert_same(fast(x), model(x))


def test_only_a_weight_that_keeps_changing_becomes_an_input(builds):
    model, x = network(), normal(2, 3, 9, 9)
    fast = compiled(model)
    for _ in range(5):
        assert_agrees(fast, model, x)
        assert_agrees(fast, model, x)
        model[5].bias.data += 1
    assert [len(engine.inputs) for engine in builds] == [1, 1, 2]


def test_many_modules_may_share_a_graph(builds):
    layers, x = [nn.Linear(2, 2).to(DEVICE) for _ in range(20)], normal(1, 2)
    fast = compiled(lambda layer, x: layer(x))
    for layer in layers * 2:
        assert_same(fast(layer, x), layer(x))
    assert len(builds) < len(layers)


def test_frozen_weights_are_not_read_again():
    layer, x = nn.Linear(2, 2).to(DEVICE), normal(1, 2)
    fast, expected = compiled(layer, frozen_weights=True), layer(x)
    fast(x)
    layer.bias.data += 1
    assert_same(fast(x), expected)


DRAWS = {
    "like": lambda x: (x + 1) * torch.randn_like(x + 1) + torch.rand_like(x) + torch.rand(8, device=x.device),
    "dropout": lambda x: functional.dropout(functional.dropout(x + 1, 0.3).t() * 2, 0.5) + 1,
    "in place": lambda x: (x + 1).uniform_() + x.clone().normal_() + torch.randint(9, (8,), device=x.device),
    "from data": lambda x: torch.multinomial(x.softmax(1), 1) + torch.bernoulli(x.sigmoid()) + torch.rand_like(x),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_are_fresh_and_are_those_of_pytorchs_seed(name, builds):
    def twice(function):
        torch.manual_seed(5)
        return function(x), function(x)

    x = normal(8, 8)
    ours = twice(compiled(DRAWS[name]))
    assert not torch.equal(*ours)
    assert_same(ours, twice(DRAWS[name]))
    assert len(builds) == (2 if name == "from data" else 1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_attention_has_pytorchs_type(dtype):
    def function(q, k, mask):
        attend = functional.scaled_dot_product_attention
        return attend(q, q, q, is_causal=True), attend(q, k, k, mask, scale=0.1, enable_gqa=True)

    mask = (normal(8, 6) > 0).index_fill(1, positions(0), True)
    inputs = normal(1, 4, 8, 16, dtype=dtype), normal(1, 2, 6, 16, dtype=dtype), mask
    assert_agrees(compiled(function), function, *inputs, tolerance=0.03)


def test_types_are_promoted_as_in_pytorch():
    def function(half, whole, byte, double):
        return (
            (half * 1e-8 * 1e8, half + double[0], half + double, half.sum(), half > 0.1, half.bfloat16() * whole),
            (whole / 2, whole // -2, whole % -3, whole * 0.5, whole > 0.5, whole.sqrt(), (whole > 0).sum()),
            (byte + 250, byte.sum(), byte * whole, double * 0.1, torch.where(whole > 0, half, 1), double.int()),
        )

    inputs = normal(4, dtype=torch.float16), positions(-7, 0, 3, 8), positions(1, 9, 200, 0).byte()
    assert_agrees(compiled(function), function, *inputs, 9 * normal(4, dtype=torch.float64), tolerance=5e-3)


def test_autocast_is_followed():
    model, x = network(), normal(2, 3, 9, 9)
    fast = compiled(model)
    for enabled in False, True, False:
        with torch.autocast(DEVICE, torch.bfloat16, enabled):
            assert_agrees(fast, model, x, tolerance=0.03)


def test_results_have_pytorchs_strides():
    def function(x):
        return x.relu(), x.transpose(1, 3) + 1, (x * 2)[:, 1:, ::2], x.sum(0).expand(2, -1, -1, -1), x.contiguous()

    fast = compiled(function)
    for x in normal(2, 3, 4, 5), normal(2, 4, 5, 3).permute(0, 3, 1, 2), normal(3, 6, 5, 4).permute(0, 3, 1, 2):
        assert_agrees(fast, function, x)


def test_gradients_flow_where_they_are_required(builds):
    def gradients(function):
        torch.manual_seed(1)
        return torch.autograd.grad(function(x).mul_(2).square().sum(), [x, *model.parameters()])

    model, x = network().append(nn.Dropout(0.5)), normal(2, 3, 9, 9).requires_grad_()
    with torch.enable_grad():
        assert_same(gradients(compiled(model)), gradients(model))
    assert [len(engine.outputs) for engine in builds] == [1]


def test_gradients_flow_in_a_model_that_changes_its_buffers():
    def step(function, model):
        return torch.autograd.grad(function(x).square().sum(), [*model.parameters()]), [*model.buffers()]

    model, x = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 2)).to(DEVICE), normal(5, 3)
    with torch.enable_grad():
        twin = copy.deepcopy(model)
        assert_same(step(compiled(model), model), step(twin, twin))


def test_a_negated_view_is_read_as_its_values():
    x = torch.complex(normal(1), normal(1)).conj().imag
    assert_same(compiled(lambda x: x + x)(x).item(), 2 * x.item())


def test_pytorch_runs_what_has_no_rule(caplog, builds):
    def function(x):
        return torch.fft.rfft(x + 1).abs()[x[:3] > 0] * 2, x.lgamma() + 1

    assert_agrees(compiled(function), function, normal(4))
    assert "lgamma" in caplog.text
    assert len(builds) == 1


def test_numbers_and_sizes_may_vary():
    def function(x, scale):
        rows = torch.lgamma(x.reshape(-1)).reshape(x.shape[0], -1).sum(1)
        return {"sum": rows * scale / math.sqrt(x.shape[0]), "same": x, "rows": x.shape[0] + 1}

    fast = compiled(function)
    for count, scale in (2, 3), (4, 3), (5, 7), (5, -2), (6, 0.5), (6, 0.25):
        assert_agrees(fast, function, normal(count, 2, 2), scale)


def test_a_transformer_in_fp16(builds, caplog):
    layer = nn.TransformerEncoderLayer(64, 2, 128, batch_first=True, activation=functional.silu).to(DEVICE).eval()
    fast = compiled(layer, dynamic=True, precision="fp16", effort=1)
    for length in 7, 12:
        assert_agrees(fast, layer, normal(2, length, 64), tolerance=3e-2)
    assert len(builds) == 1
    assert "PyTorch runs" not in caplog.text


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fast_paths_of_transformer_layers(norm_first, caplog):
    def function(x, padding):
        mixed, shares = layer.self_attn(x, x, x, padding)  # PyTorch itself traces it with other strides.
        return layer(x), layer(x, src_key_padding_mask=padding), mixed.contiguous(), shares

    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, norm_first=norm_first).to(DEVICE).eval()
    assert_agrees(compiled(function), function, normal(2, 3, 16), positions([0, 0, 1], [0, 0, 0]).bool())
    assert "PyTorch runs" not in caplog.text


FAMILIES = {
    "elementwise": lambda x, i: (
        [getattr(torch, name)(x) for name in ("abs", "atan", "ceil", "erf", "exp", "log", "round", "rsqrt", "sign")],
        [getattr(functional, name)(x) for name in ("celu", "gelu", "hardsigmoid", "hardswish", "leaky_relu", "mish")],
        [getattr(functional, name)(x) for name in ("elu", "relu6", "selu", "silu", "softplus")],
        [x % 0.7, x.fmod(-0.7), x**2, 2**x, 1 - x, x.add(x, alpha=3), x.clamp(-0.5, 0.2), x.log().isnan(), x != 0],
        [i & 1, ~i, (i > 0) ^ (i > 1), i.div(-2, rounding_mode="trunc"), x.masked_fill(x > 0, 3), x.log().relu()],
    ),
    "movement": lambda x, i: (
        [x.flip(1, 3), x.repeat(1, 2, 1, 1), torch.cat([x, x[:, :1]], 1), functional.pad(x, (1, -1, 2, 0), value=3)],
        [functional.pad(x, (1, 2, 2, 1), "reflect"), x.roll(2, 3), x.tril(), x.split([1, 3], 1)[1] + 1],
        [x[:, i], x[:, i, :, i], x[:, :, i[:, None], i], x.index_select(2, i), functional.embedding(i, x[0, 0])],
        [x.gather(3, i.expand(1, 2, 2, 3)), x.scatter(3, i.expand(1, 2, 2, 3), x), x.index_add(1, i, x[:, :3])],
        [x.scatter(3, i.expand(1, 2, 2, 3), 5), x.index_copy(2, i, x[:, :, :3]), torch.arange(1, 2, 0.3).to(x) + 1],
    ),
    "layers": lambda x, i: (
        [functional.conv2d(x, x[:, :2, :3, :3], None, 2, 1, 1, 2), functional.conv_transpose2d(x[:, :2], x, None, 2)],
        [functional.max_pool2d(x, 3, 2, 1, ceil_mode=True), functional.avg_pool2d(x[0], 3, 2, 1, True, False)],
        [functional.adaptive_avg_pool2d(x, 3), functional.group_norm(x, 2), functional.layer_norm(x, x.shape[2:])],
        [functional.instance_norm(x), functional.rms_norm(x, x.shape[3:]), x.softmax(1), x.log_softmax(-1), x @ x.mT],
        [functional.interpolate(x, scale_factor=1.5, mode=mode) for mode in ("nearest", "bilinear")],
    ),
    "reductions": lambda x, i: (
        [x.sum(), x.mean((1, 2), True), x.prod(1), x.amax(0), x.min(), *x.max(2), x.argmin(), (x > 2).any(1)],
        [(x > -2).all(), x.var(1), x.std(), x.norm(dim=1), x.logsumexp(2), x.cumsum(3), *x.topk(2), *x.sort(1)],
    ),
}


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_each_rule_agrees_with_pytorch(family, caplog, builds):
    assert_agrees(compiled(family), family, normal(2, 4, 6, 7), positions(2, 0, 3))
    assert "PyTorch runs" not in caplog.text
    assert len(builds) == 1


def test_a_part_that_does_not_build_runs_in_pytorch(monkeypatch, caplog):
    def refuse(*_, **__):
        raise ingot.Error("no such kernel")

    monkeypatch.setattr(ingot.Engine, "build", refuse)

    def function(x):
        return (x.t() * x.shape[0]).softmax(0), x.view(-1)[: x.shape[1]] + 1

    fast = compiled(function, dynamic=True)
    for shape in (3, 4), (5, 2):
        assert_agrees(fast, function, normal(*shape))
    assert caplog.text.count("no such kernel") == 1


def test_a_second_compilation_loads_the_engine_unless_a_weight_differs(tmp_path):
    layer, x, phases = nn.Linear(4, 4).to(DEVICE), normal(2, 4), []

    def is_built():
        torch.compiler.reset()
        phases.clear()
        assert_agrees(compiled(layer, engine_cache=tmp_path, progress=lambda *now: phases.append(now)), layer, x)
        return bool(phases)

    assert is_built()
    assert not is_built()
    layer.bias[0] += 1
    assert is_built()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_parts_of_a_language_model_and_an_fft(dtype, caplog):
    norm = nn.RMSNorm(16).to(DEVICE, dtype)

    def function(q, kv):
        attended = functional.scaled_dot_product_attention(norm(q), kv, kv, is_causal=True, enable_gqa=True)
        return attended, torch.fft.irfft(torch.fft.rfft(attended.float()) * 2)

    assert_agrees(
        compiled(function),
        function,
        normal(1, 4, 8, 16, dtype=dtype),
        normal(1, 2, 8, 16, dtype=dtype),
        tolerance=1e-4 if dtype == torch.float32 else 5e-2,
    )
    assert "fft" in caplog.text
    assert "norm" not in caplog.text
    assert "attention" not in caplog.text
