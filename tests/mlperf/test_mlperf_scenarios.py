"""LoadGen's verdicts, and the responses that it records."""

import re
from pathlib import Path

import numpy as np
import pytest

from mlperf_support import SCENARIOS, build, fails, logged, passes, responses, save_model


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_shortened_run_is_valid_with_no_rate_set(dataset, scenario):
    result = passes(*dataset.flags, "--scenario", scenario)
    assert "Result is : VALID" in Path("mlperf_log_summary.txt").read_text()
    assert logged("effective_scenario") == scenario
    assert "SHORTENED run: min_duration is 100, not 600000" in result.log
    assert "not an official MLPerf result" in result.log
    if key := {"SingleStream": "ss", "MultiStream": "ms"}.get(scenario):
        assert f"early-stopping estimate {int(logged(f'early_stopping_latency_{key}')) / 1e6:.3f} ms" in result.log


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("on_device", ["true", "false"])
def test_each_sample_gets_its_own_response(dataset, scenario, on_device):
    result = passes(
        *dataset.flags,
        f"--scenario={scenario}",
        "--test_mode=AccuracyOnly",
        f"--start_from_device={on_device}",
        "--performance_sample_count=21",
        "--gpu_batch_size=12",
        "--set=*.Server.target_qps=1e6",
    )
    np.testing.assert_array_equal(responses(np.float32), dataset.scores)
    assert "accuracy=80.000%, good=40, total=50" in result.lines("I")
    if scenario == "Server":  # Queries that arrive together are batched, which gathers them if they are on the device.
        assert max(result.batches()) > 4


def test_devices_streams_and_engines_share_the_work(dataset):
    engines = [
        build(dataset.folder / "model.onnx", Path(f"{size}").resolve(), f"--shapes=x:{size}x1024") for size in (2, 16)
    ]
    flags = [*dataset.flags, f"--gpu_engines={engines[0]},{engines[1]}", "--test_mode=AccuracyOnly"]
    result = passes(*flags, "--devices=cpu,cpu", "--gpu_inference_streams=2", "--start_from_device")
    np.testing.assert_array_equal(responses(np.float32), dataset.scores)
    assert result.batches()[16] >= 3

    result = passes(*flags, "--scenario=SingleStream")
    np.testing.assert_array_equal(responses(np.float32), dataset.scores)
    assert result.batches() == {2: 50}
    assert "padded to a batch of 2" in result.lines("W")[0]


def test_large_batches_of_two_coalesced_inputs(tmp_path):
    random = np.random.default_rng(0)
    wide, narrow = random.integers(0, 256, (9, 8 << 20), np.uint8), random.integers(0, 99, (9, 3), np.uint8)
    np.save("wide.npy", wide)
    np.save("narrow.npy", narrow)
    Path("map.txt").write_text("sample\n" * 9)
    graph = f"""(uint8[4, {8 << 20}] wide, uint8[4, 3] narrow) => (uint8[4, 3] y) <int64[3] at = {{0, 77, -1}}> {{
        picked = Gather<axis = 1>(wide, at)
        y = BitwiseXor(picked, narrow)
    }}"""
    engine = build(save_model(tmp_path / "model.onnx", graph), tmp_path / "engine", "--builderOptimizationLevel=0")
    flags = [
        "--map_path=map.txt",
        "--tensor_path=wide.npy,narrow.npy",
        "--coalesced_tensor",
        "--test_mode=AccuracyOnly",
    ]
    passes(f"--gpu_engines={engine}", *flags)
    np.testing.assert_array_equal(responses(np.uint8), wide[:, [0, 77, -1]] ^ narrow)


def test_a_command_for_nvidias_harness(dataset):
    Path("mlperf.conf").write_text("*.*.qsl_rng_seed = 13281865557512327830\n*.Offline.min_duration = 600000\n")
    result = passes(
        *dataset.flags,
        *"""--logfile_outdir=new/logs --logfile_prefix=mlperf_log_ --performance_sample_count=2048
        --gpu_res2res3_loop_count=1 --gpu_copy_streams=2 --gpu_inference_streams=1 --run_infer_on_copy_streams=false
        --gpu_batch_size=1 --use_graphs=false --mlperf_conf_path=mlperf.conf --max_dlas=0
        --scenario Offline --model resnet50""".split(),  # noqa: SIM905
    )
    assert logged("result_validity", "new/logs/mlperf_log_detail.txt") == "VALID"
    assert list(result.batches()) == [1]
    assert any("A batch size of 1 wastes the device" in line for line in result.lines("W"))


@pytest.mark.parametrize(
    ("scenario", "setting", "advice"),
    [
        ("Offline", "target_qps=2", r"Set \*\.Offline\.target_qps = \d+"),
        ("SingleStream", "target_latency=1e6", r"Set \*\.SingleStream\.target_latency = [\d.]+"),
        ("MultiStream", "target_latency=1e6", r"Set \*\.MultiStream\.target_latency = [\d.]+"),
    ],
)
def test_too_little_work_is_foreseen_and_explained(dataset, scenario, setting, advice):
    result = fails(*dataset.flags, f"--scenario={scenario}", "--set", setting, "--set", "min_duration=60000")
    assert logged("result_validity") == "INVALID"
    assert re.search(f"will be INVALID.*{advice}", result.log.partition("Starting running")[0])
    assert re.search(f"before min_duration.*{advice}", result.lines("E")[0])


def test_an_overloaded_server_is_foreseen_and_explained(dataset):
    settings = ["target_qps=1e7", "target_latency=1", "min_duration=1"]
    result = fails(*dataset.flags, "--scenario=Server", *(f"--set={each}" for each in settings))
    assert any("will be INVALID: target_qps is 10000000" in line for line in result.lines("W"))
    assert re.search(r"queries took over 1 ms.*Lower \*\.Server\.target_qps", result.lines("E")[0])


def test_too_few_queries_are_foreseen_and_explained(dataset):
    result = fails(*dataset.flags, "--scenario=Server", "--set=target_qps=1000")
    assert any("about 100 queries, and needs 459" in line for line in result.lines("W"))
    assert "Raise *.Server.min_query_count" in result.lines("E")[0]


def test_a_cap_is_explained(dataset):
    result = fails(*dataset.flags, "--scenario=SingleStream", "--set=max_query_count=70")
    assert "Remove max_duration, max_query_count" in result.lines("E")[0]
