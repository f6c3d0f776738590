"""Pretrained models that the Hugging Face hub holds as ONNX, against ONNX Runtime. They need no PyTorch."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from model_cache import cached
from onnx_folders import check, oracle


def minilm(folder):
    repository = "Xenova/all-MiniLM-L6-v2"
    (folder / "model.onnx").symlink_to(hf_hub_download(repository, "onnx/model.onnx"))
    vocabulary = json.loads(Path(hf_hub_download(repository, "tokenizer.json")).read_text())["model"]["vocab"]
    sentences = [  # Each word is one token.
        "A man is playing the guitar on stage.",
        "The central bank raised interest rates again on Tuesday, and the markets fell sharply.",
        "Where is the station?",
    ]
    run = oracle(folder)
    for batch in sentences[:1], sentences:
        rows = [["[CLS]", *re.findall(r"\w+|\S", sentence.lower()), "[SEP]"] for sentence in batch]
        width = max(map(len, rows))
        ids = np.array([[vocabulary[word] for word in row] + [0] * (width - len(row)) for row in rows])
        run({"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": np.zeros_like(ids)})


def piper(folder):
    """With both noise scales at zero, the random draws have no effect on the speech."""
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    (folder / "model.onnx").symlink_to(hf_hub_download("rhasspy/piper-voices", file))
    codes = json.loads(Path(hf_hub_download("rhasspy/piper-voices", f"{file}.json")).read_text())["phoneme_id_map"]
    run = oracle(folder)
    for phonemes in "həlˈoʊ wˈɜːld.", "ðə tɹˈeɪn lˈiːvz æt nˈuːn.":  # noqa: RUF001
        ids = [codes[symbol][0] for symbol in "_".join(f"^{phonemes}$")]
        run({"input": [ids], "input_lengths": [len(ids)], "scales": np.float32([0, 1, 0])})


@pytest.mark.parametrize("prepare", [minilm, piper])
def test_matches_onnx_runtime(prepare):
    check(cached(prepare), "--norm=2e-4", "--verbose")
