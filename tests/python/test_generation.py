"""Generating, with small seeded decoders."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import ingot
import onnx
from small_decoder import (
    HEAD,
    RANDOM,
    TABLE,
    WORDS,
    decoder,
    greedy,
    merged_decoder,
    model_of,
    scores_after,
    write_model,
)


@pytest.fixture(scope="module")
def generator():
    return ingot.Generator(ingot.Engine.build(decoder(), effort=0, tf32=False))


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path)


def test_prompts_of_different_lengths_give_what_each_gives_alone(generator):
    prompts = [[3, 4, 5, 6, 7], [9], [1, 2, 30]]
    assert generator.generate(prompts, max_tokens=12) == [greedy(prompt, 12) for prompt in prompts]
    assert generator.generate(np.array([9, 8]), max_tokens=5) == greedy([9, 8], 5)
    assert generator.generate([], max_tokens=5) == []


def grouped_decoder(has_past=True):
    """In ONNX Runtime GenAI's form, or without a past as the first of two files."""
    names = [f'"{{}}.0.{part}"' for part in ("key", "value")]
    past, present = ([name.format(prefix) for name in names] for prefix in ("past_key_values", "present"))
    inputs = "".join(f", float[B, 2, P, 16] {name}" for name in past) if has_past else ""
    outputs = "".join(f", float[B, 2, T, 16] {name}" for name in present)
    made = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        g (int64[B, L] input_ids, int64[B, T] attention_mask {inputs})
        => (float[B, L, 32] logits {outputs}) <int64[1] one = {{1}}> {{
        x = Gather(table, input_ids)
        lengths = ReduceSum<keepdims = 0>(attention_mask, one)
        last = Sub(lengths, one)
        last32 = Cast<to = 6>(last)
        total = Shape<start = 1>(attention_mask)
        total32 = Cast<to = 6>(total)
        values = Neg(x)
        y, {", ".join(present)} = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2, scale = 0.05>(
            x, x, values, {", ".join(past if has_past else ['""'] * 2)}, last32, total32)
        logits = MatMul(y, head) }}""")
    made.graph.initializer.extend(map(onnx.numpy_helper.from_array, (TABLE, HEAD), ("table", "head")))
    return ingot.Engine.build(made, effort=0, tf32=False)


@pytest.mark.parametrize("files", [1, 2])
def test_a_cache_outgrows_its_first_room(files):
    generator = ingot.Generator(grouped_decoder(), first_decoder=grouped_decoder(False) if files == 2 else None)
    prompts = [[3, 4], list(RANDOM.integers(32, size=300))]
    for prompt, tokens in zip(prompts, generator.generate(prompts, max_tokens=9), strict=True):
        for count, token in enumerate(tokens):
            x = TABLE[prompt + tokens[:count]].reshape(-1, 2, 16)
            weights = np.exp(0.05 * np.einsum("thd,hd->ht", x, x[-1]))
            assert (
                token == (-np.einsum("ht,thd->hd", weights / weights.sum(1, keepdims=True), x).ravel() @ HEAD).argmax()
            )


@pytest.mark.parametrize("engine_cache", [True, False])
def test_each_branch_of_a_merged_decoder_gets_an_engine(tmp_path, monkeypatch, engine_cache):
    onnx.save(merged_decoder(), tmp_path / "decoder_model_merged.onnx")
    engines, build = [], ingot.Engine.build
    monkeypatch.setattr(ingot.Engine, "build", lambda *a, **k: engines.append(build(*a, **k)) or engines[-1])
    generator = ingot.Generator.load(tmp_path, effort=0, tf32=False, engine_cache=engine_cache and tmp_path / "kept")
    assert [len(engine._core.caches(0)) for engine in engines] == [1, 0]
    whole = ingot.Generator(build(merged_decoder(), effort=0, tf32=False))
    prompts = [[3, 4, 5], [9, 1]]
    for each in generator, whole:
        assert each.generate(prompts, max_tokens=12) == [greedy(prompt, 12) for prompt in prompts]


def test_a_cache_whose_old_rows_may_be_overwritten_is_not_shared():
    context = grouped_decoder().context()
    feed = {f"past_key_values.0.{part}": np.zeros((1, 2, 0, 16), np.float32) for part in ("key", "value")}
    held = []
    for total, seen in (3, 3), (4, 4), (5, 5), (6, 2):
        tokens = np.arange(total - feed["past_key_values.0.key"].shape[2])[None] + total
        outputs = context.run({"input_ids": tokens, "attention_mask": (np.arange(total)[None] < seen) * 1, **feed})
        feed = {name: outputs[name.replace("past_key_values", "present")] for name in feed}
        held += [(each, each.copy()) for each in feed.values()]
    for present, copy in held:
        np.testing.assert_array_equal(present, copy)


def test_a_cache_of_fixed_length_may_be_its_own_output():
    made = onnx.parser.parse_model("""<ir_version: 11, opset_import: ["" : 24]>
        g (float[2, 8, 4] past, float[2, 1, 4] row, int64[2] at) => (float[2, 8, 4] present, float[2, 4] sums)
        <int64[1] one = {1}> { present = TensorScatter(past, row, at) sums = ReduceSum<keepdims = 0>(present, one) }""")
    context = ingot.Engine.build(made, effort=0, device="cpu").context()
    room = np.zeros(80, np.float32)
    cache = room[-room.ctypes.data % 64 // 4 :][:64].reshape(2, 8, 4)  # Aligned, so that it is used where it lies.
    expected, sums = cache.copy(), np.empty((2, 4), np.float32)
    for at in np.array([[0, 5], [1, 6], [0, 7]]):
        row = RANDOM.standard_normal((2, 1, 4), np.float32)
        expected[[0, 1], at] = row[:, 0]
        context.enqueue({"past": cache, "row": row, "at": at}, {"present": cache, "sums": sums})
        context.wait()
        np.testing.assert_array_equal(cache, expected)
        np.testing.assert_allclose(sums, expected.sum(1), atol=1e-6)


def test_a_stop_token_ends_only_its_own_sequence(generator):
    prompts = [[3, 4], [9, 1]]
    whole = [greedy(prompt, 10) for prompt in prompts]
    stop = whole[0][2]
    expected = [tokens[: tokens.index(stop)] if stop in tokens else tokens for tokens in whole]
    assert generator.generate(prompts, max_tokens=10, stop_tokens=[stop]) == expected


def test_tokens_stream_and_the_listener_may_stop_or_raise(generator):
    heard = []
    tokens = generator.generate([5], on_token=lambda _, token: heard.append(token) or len(heard) < 3, max_tokens=9)
    assert tokens == heard == greedy([5], 3)
    with pytest.raises(ZeroDivisionError):
        generator.generate([5], on_token=lambda *_: 1 / 0, max_tokens=9)
    assert generator.generate([5], max_tokens=4) == greedy([5], 4)


@pytest.mark.parametrize("limits", [{}, {"top_k": 3}, {"top_p": 0.6}, {"top_k": 5, "top_p": 0.7}])
def test_draws_follow_the_probabilities(generator, limits):
    weights = np.exp(scores_after([7]) / 8)
    order = np.argsort(-weights)[: limits.get("top_k")]
    shares = weights[order] / weights[order].sum()
    kept = order[np.cumsum(shares) - shares < limits.get("top_p", 1)]
    draws = generator.generate([[7]] * 4000, max_tokens=1, temperature=8, seed=1, **limits)
    counts = Counter(token for [token] in draws)
    assert set(counts) <= set(kept)
    np.testing.assert_allclose([counts[token] / 4000 for token in kept], weights[kept] / weights[kept].sum(), atol=0.03)
    assert draws == generator.generate([[7]] * 4000, max_tokens=1, temperature=8, seed=1, **limits)


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([[]], {}, "a prompt is empty"),
        ([32], {}, "index 32 is out of range"),
        ([1], {"max_tokens": 30}, "out of range for an axis of length 24"),
        ([1], {"top_p": 0}, "top_p is 0"),
        ("text", {}, "needs a tokenizer.json"),
    ],
)
def test_bad_requests_say_why_and_spoil_nothing(generator, prompt, options, message):
    with pytest.raises(ingot.Error, match=message):
        generator.generate(prompt, **{"max_tokens": 2, **options})
    assert generator.generate([1], max_tokens=24) == greedy([1], 24)


@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_are_nan_are_an_error(temperature):
    engine = ingot.Engine.build(decoder(HEAD * np.nan), effort=0)
    with pytest.raises(ingot.Error, match="are NaN"):
        ingot.generate(engine, [1], max_tokens=1, temperature=temperature)


def test_an_encoders_result_reaches_the_decoder():
    encoder = model_of(
        "(float[B, 1, 32] features) => (float[B, 1, 32] last_hidden_state) { last_hidden_state = Neg(features) }"
    )
    last = "sums = MatMul(merged, head) logits = Add(sums, encoder_hidden_states)"
    models = encoder, decoder(more_inputs=", float[B, 1, 32] encoder_hidden_states", last=last)
    first, second = (ingot.Engine.build(each, effort=0, tf32=False) for each in models)
    generator, features = ingot.Generator(second, encoder=first), 9 * TABLE[None, :1]
    assert generator.generate([2], max_tokens=6, inputs={"features": features}) == greedy([2], 6, -features[0, 0])
    with pytest.raises(ingot.Error, match="'features' is not among"):
        generator.generate([2])


def test_text_comes_from_a_folder(folder):
    tokens = greedy([1, 5, 6], 8)
    stop = next(token for token in tokens if token != tokens[0])
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": stop}))
    expected = " ".join(WORDS[token] for token in tokens[: tokens.index(stop)])
    assert ingot.generate(folder, "user w3 w4", max_tokens=8) == expected
    command = [Path(sys.executable).with_name("ingot-generate"), folder, "w3 w4", "--chat", "--max-tokens=8"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == expected + "\n"
    with pytest.raises(OSError, match=r"no model_q4\.onnx.*onnx/model\.onnx"):
        ingot.Generator.load(folder, variant="q4")


def test_int4_rounds_weights_and_keeps_to_a_budget():
    weights = {
        "a": RANDOM.standard_normal((64, 64), np.float32),
        "b": RANDOM.integers(-7, 8, (64, 48)).astype(np.float32),
    }
    weights["b"][::32] = -8  # So that 4 bits hold it exactly.
    made = model_of(
        "(float[N, 64] x) => (float[N, 48] y) { [first] h = MatMul(x, a) [second] y = MatMul(h, b) }", **weights
    )
    x = RANDOM.standard_normal((8, 64), np.float32)
    exact = x @ weights["a"] @ weights["b"]
    for budget, types, errors in (
        ({}, ["int4", "int4"], (0.03, 0.12)),
        ({"max_error": 0.01, "samples": [x]}, ["float32", "int4"], (0, 2e-3)),
    ):
        engine = ingot.Engine.build(made, effort=0, quantisation=ingot.Quantisation(dtype="int4", **budget))
        engine = ingot.Engine.load(engine.serialize(), ignore_plans=True)
        assert [layer.dtype for layer in engine.quantisation.layers] == types
        assert (
            errors[0] <= np.linalg.norm(engine.context().run({"x": x})["y"] - exact) / np.linalg.norm(exact) < errors[1]
        )


@pytest.mark.parametrize(("kind", "low", "high"), [("int4", -8, 8), ("uint4", 0, 16), ("int8", -128, 128)])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_weights_in_blocks_stay_packed(kind, low, high, has_zeros, axis):
    codes, zeros = RANDOM.integers(low, high, (64, 40)), RANDOM.integers(low, high, (2, 40)) * has_zeros
    scales, x = RANDOM.uniform(0.5, 1, (2, 40)).astype(np.float32), RANDOM.standard_normal((3, 64), np.float32)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind.upper()))
    stored = {"codes": codes.astype(dtype), "scales": scales, "zeros": zeros.astype(dtype)}
    text = f"""(float[N, 64] x) => (float[N, 40] y) {{
        w = DequantizeLinear<axis = {axis}, block_size = 32>(codes, scales{", zeros" * has_zeros})
        y = Gemm<transB = {axis}>(x, w) }}"""
    made = model_of(text, **{name: each.T.copy() if axis else each for name, each in stored.items()})
    engine = ingot.Engine.build(made, effort=0, device="cpu")
    assert "packed_product" in engine.explain()
    expected = x @ ((codes - zeros.repeat(32, 0)) * scales.repeat(32, 0))
    np.testing.assert_allclose(engine.context().run({"x": x})["y"], expected, rtol=1e-4, atol=1e-2)
