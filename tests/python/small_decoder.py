"""A small seeded decoder whose tokens NumPy can foretell."""

import json

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import onnx

WORDS = ["end", "user", *(f"w{i}" for i in range(30))]
RANDOM = np.random.default_rng(0)
TABLE, PLACES, HEAD = (RANDOM.standard_normal(shape, np.float32) for shape in ((32, 32), (24, 32), (32, 32)))
CACHE = "float[B, 1, P, 32] past_key_values.0.key"
BODY = """
    words = Gather(table, input_ids)
    places_now = Gather(places, position_ids)
    x = Add(words, places_now)
    heads = Unsqueeze(x, one)
    attended, "present.0.key", unused = Attention<is_causal = 1>(
        heads, heads, heads, "", "past_key_values.0.key", "past_key_values.0.key")
    merged = Squeeze(attended, one)
"""


def model_of(text, **weights):
    text = text.replace("] past_key_values.0.key", '] "past_key_values.0.key"')
    made = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 23]> g {text}')
    made.graph.initializer.extend(onnx.numpy_helper.from_array(each, name) for name, each in weights.items())
    return made


def decoder(head=HEAD, more_inputs="", last="logits = MatMul(merged, head)"):
    text = f"""(int64[B, L] input_ids, int64[B, L] position_ids, {CACHE} {more_inputs})
        => (float[B, L, 32] logits, float[B, 1, T, 32] "present.0.key") {{ {BODY} {last} }}"""
    return model_of(text, table=TABLE, places=PLACES, head=head, one=np.array([1]))


def merged_decoder():
    """In Optimum's form. The prompt's branch ignores the past."""
    branches = [
        BODY.replace('"present.0.key"', "longer").replace('"past_key_values.0.key"', past)
        + "scores = MatMul(merged, head)"
        for past in ('"past_key_values.0.key"', "nothing")
    ]
    text = f"""(int64[B, L] input_ids, int64[B, L] position_ids, {CACHE}, bool[1] use_cache_branch)
        => (float[B, L, 32] logits, float[B, 1, T, 32] "present.0.key") {{
        logits, "present.0.key" = If(use_cache_branch) <
            then_branch = later () => (scores, longer) {{ {branches[0]} }},
            else_branch = first () => (scores, longer) {{
                nothing = Slice("past_key_values.0.key", zero, zero, two) {branches[1]} }}> }}"""
    numbers = {name: np.array([value]) for value, name in enumerate(("zero", "one", "two"))}
    return model_of(text, table=TABLE, places=PLACES, head=HEAD, **numbers)


def scores_after(tokens, shift=0):
    x = TABLE[tokens] + PLACES[: len(tokens)]
    weights = np.exp(x @ x[-1] / 32**0.5)
    return weights / weights.sum() @ x @ HEAD + shift


def greedy(prompt, count, shift=0):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(scores_after(tokens, shift).argmax()))
    return tokens[len(prompt) :]


def write_model(folder):
    (folder / "onnx").mkdir(parents=True)
    onnx.save(decoder(), folder / "onnx/model.onnx")
    tokenizer = Tokenizer(models.WordLevel({f"▁{word}": i for i, word in enumerate(WORDS)}, "▁end"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{% for message in messages %}{{ message.role }} {{ message.content }}{% endfor %}"
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    return folder
