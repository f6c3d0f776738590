"""The generate routes."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import onnx
from servers import eventually, serving
from small_decoder import WORDS, decoder, greedy, write_model

ENDLESS = 100_000


def text_of(tokens):
    return " ".join(WORDS[token] for token in tokens)


def write_counter(folder):
    """Each token is followed by the next of a round of bytes that spell "aé€", for as long as is wanted."""
    letters = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str("aé€")[0][0]
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    counter = decoder(last="logits = Gather(following, input_ids)")
    following = np.eye(32, dtype=np.float32)[(np.arange(32) + 1) % len(letters)]
    counter.graph.initializer.append(onnx.numpy_helper.from_array(following, "following"))
    counter.graph.node[1].input[1] = "input_ids"  # It has no table of positions to run out of.
    folder.mkdir(parents=True)
    onnx.save(counter, folder / "model.onnx")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "generation_config.json").write_text("{}")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (write_model(folder / "words") / "config.json").write_text('{"n_positions": 24}')
    (write_model(folder / "stops") / "config.json").write_text(json.dumps({"eos_token_id": greedy([9], 3)[2]}))
    write_counter(folder / "repository/counter/1")
    flags = f"--model-repository={folder}/repository", f"--max-tokens={2 * ENDLESS}"
    with serving(folder / "words", folder / "stops", *flags) as started:
        yield started


def generate(server, name, text, **parameters):
    status, body = server.send(f"/v2/models/{name}/generate", {"text_input": text, "parameters": parameters})
    return json.loads(body) if status == 200 else (status, json.loads(body)["error"])


def stream(connection, name, text, **parameters):
    connection.request("POST", f"/v2/models/{name}/generate_stream", json.dumps({"text_input": text, **parameters}))
    response = connection.getresponse()
    assert response.getheader("Content-Type").startswith("text/event-stream")
    return (json.loads(line.removeprefix(b"data: ")) for line in response if line.strip())


def test_text_is_continued(server):
    request = {"id": "42", "text_input": text_of([3, 4]), "parameters": {"max_tokens": 6, "stream": False}}
    assert json.loads(server.send("/v2/models/words/versions/1/generate", request)[1]) == {
        **{"id": "42", "model_name": "words", "model_version": "1"},
        **{"text_output": text_of(greedy([3, 4], 6)), "finish_reason": "length"},
    }
    assert generate(server, "words", text_of([3]), chat=True)["text_output"] == text_of(greedy([1, 3], 22))
    whole = generate(server, "words", text_of([3, 4]), max_tokens=2, exclude_input_in_output=False)
    assert whole["text_output"] == text_of([3, 4, *greedy([3, 4], 2)])
    assert generate(server, "words", text_of([3]), max_tokens=0)["text_output"] == ""
    answer, tokens = generate(server, "stops", text_of([9])), greedy([9], 3)
    assert (answer["text_output"], answer["finish_reason"]) == (text_of(tokens[: tokens.index(tokens[2])]), "stop")


def test_a_seed_repeats_its_draws(server):
    first, again, other = (generate(server, "words", "w1", temperature=50, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_stream_sends_whole_characters_and_holds_back_a_stop(server):
    with closing(server.connection()) as connection:
        events = list(stream(connection, "counter", "a", max_tokens=60))
        assert "".join(each["text_output"] for each in events) == "é€a" * 10
        assert [each.get("finish_reason") for each in events] == [None] * (len(events) - 1) + ["length"]
        events = list(stream(connection, "counter", "a", stop=["aa", "€aé"]))
        assert ("".join(each["text_output"] for each in events), events[-1]["finish_reason"]) == ("é", "stop")
        events = stream(connection, "words", text_of([3, 4]), max_tokens=9)
        assert "".join(each["text_output"] for each in events) == text_of(greedy([3, 4], 9))


def test_requests_at_once_get_what_each_would_alone(server):
    prompts = [[2 + (seed + i) % 30 for i in range(1 + seed % 5)] for seed in range(40)]
    with ThreadPoolExecutor(12) as pool:
        answers = pool.map(
            lambda tokens: generate(server, "words", text_of(tokens), max_tokens=24 - 3 * len(tokens)), prompts
        )
        assert [each["text_output"] for each in answers] == [
            text_of(greedy(each, 24 - 3 * len(each))) for each in prompts
        ]


def test_requests_join_and_leave_a_running_batch(server):
    with closing(server.connection()) as connection:
        events = stream(connection, "counter", "a", max_tokens=ENDLESS)
        text = next(events)["text_output"]
        assert generate(server, "counter", "aé", max_tokens=4)["text_output"] == "€a"
        while len(text) < 300:
            text += next(events)["text_output"]
        assert text == ("é€a" * ENDLESS)[: len(text)]
        eventually(lambda: server.metric("ingot_requests_held") == 1)
    eventually(lambda: 2 in [each["batch_size"] for each in server.statistics("counter")["batch_stats"]])
    assert server.metric("ingot_generated_tokens_total") < ENDLESS  # Hanging up ended it.


@pytest.mark.parametrize(
    ("text", "parameters", "words"),
    [
        (None, {}, "text_input"),
        ("", {}, "no tokens"),
        ("w1 w2", {"max_tokens": 23}, "over the 24"),
        ("w1 " * 9999, {}, "too long"),
        ("w1", {"beam_width": 4}, '"beam_width" is not supported'),
        ("w1", {"top_p": 0}, "above 0"),
        ("w1", {"stop": [""]}, "strings"),
    ],
    ids=range(7),
)
def test_a_refusal_names_the_cause(server, text, parameters, words):
    status, error = generate(server, "words", text, **parameters)
    assert status == 400 and words in error


def test_a_tokenizer_that_dies_is_started_again(server):
    for child in psutil.Process(server.process.pid).children():
        child.kill()
    for name in "words", "stops", "counter":
        assert generate(server, name, "a", max_tokens=1)[0] == 500
        assert generate(server, name, "a", max_tokens=1)["model_name"] == name
