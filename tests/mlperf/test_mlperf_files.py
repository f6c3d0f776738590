"""Flags, maps, conf files and samples, as people write them and get them wrong."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from mlperf_support import HARNESS, fails, logged, passes, run


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "# name, label\n" + text.replace("\t", "   ").replace("\n", " \r").rstrip(),
        lambda text: text.replace("\t", ", ").replace("\n", " # checked\n"),
        lambda text: text.replace("image", '"image').replace("\t", '";') + ";\n",
        lambda text: text.replace("JPEG", "JPEG.npy").replace("\n", ".0\n"),
    ],
)
def test_maps_as_people_save_them(dataset, respell):
    Path("map.txt").write_bytes(respell((dataset.folder / "val_map.txt").read_text()).encode())
    assert "good=40, total=50" in passes(*dataset.flags, "--map_path", "map.txt", "--test_mode=accuracyonly").log


def test_every_program_gives_the_same_version():
    release = run(HARNESS.with_name("ingotexec"), "--version").log.split()[1]
    assert run(HARNESS, "--version").log == f"ingot-mlperf {release}\n"
    assert run(sys.executable, f"{HARNESS}-prepare", "--version").log == f"ingot-mlperf-prepare {release}\n"


def test_flags_in_every_spelling_of_gflags(dataset):
    flags = ["-test_mode", "AccuracyOnly", "--coalesced_tensor", "--nocoalesced_tensor", "--start_from_device", "yes"]
    result = passes(*dataset.flags, *flags, "--plugins=", "--nouse_graphs", "--dla_core", "0")
    assert "samples in device memory" in result.log and "good=40" in result.log
    assert [line.split()[0] for line in result.lines("W")] == ["--use_graphs", "--dla_*"]


def test_conf_files_as_people_type_them(dataset):
    lines = ["\ufeff#mine", "", "ResNet50.offline.Min_Duration=1e1#short", "*.*.min_duration = 99999"]
    lines += ["\t*.OFFLINE.min_query_count\t=  0100 ", "*.*.target_qps= 2.5", "llama3.1-8b.Offline.min_duration = 7"]
    Path("user.conf").write_bytes("\r\n".join([*lines, "*.*.target_qsp = 5"]).encode())
    result = passes(*dataset.flags, "--user_conf_path=user.conf", "--test_mode=AccuracyOnly")
    keys = ["min_duration_ms", "min_query_count", "offline_expected_qps"]
    assert [logged(f"requested_{key}") for key in keys] == [10, 100, 2.5]
    assert result.lines("W") == ['user.conf:8: "target_qsp" has no effect: it is not a key that can be set']


@pytest.mark.parametrize(
    ("flag", "contents", "message"),
    [
        ("user_conf_path", b"\n*.Offline.target_qps = 1,000", 'file:2: "1,000" is not a number'),
        ("user_conf_path", b"target_qps = 5", "is not of the form model.scenario.key = number"),
        ("user_conf_path", b"*.Ofline.target_qps = 5", '"ofline" is not one of Offline, Server'),
        ("user_conf_path", b"*.*.min_duration = 0.5", "min_duration must be a whole number"),
        ("user_conf_path", b"*.*.target_qps = 0", "target_qps must be above 0"),
        ("user_conf_path", "*.*.target_qps = 5".encode("utf-16"), "Save it as UTF-8"),
        ("map_path", b"\n", "lists no samples"),
        ("map_path", b"name,label\nimage 1.JPEG,3", 'file:1: "name,label" does not end in a whole number'),
        ("map_path", b"absent.JPEG 3", "absent.JPEG.npy does not exist"),
        ("tensor_path", b"", "is a file, so it needs --coalesced_tensor=true"),
        ("logfile_outdir", b"", "file"),
    ],
)
def test_a_bad_file_is_explained(dataset, flag, contents, message):
    Path("file").write_bytes(contents)
    assert message in fails(*dataset.flags, f"--{flag}=file").lines("E")[0]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--gpu_batchsize=4", "Unknown option: --gpu_batchsize=4"),
        ("--gpu_batch_size", "--gpu_batch_size needs a value"),
        ("--start_from_device=maybe", '--start_from_device: "maybe" is not one of true, false'),
        ("--map_path=absent", "Cannot read absent: No such file"),
        ("--tensor_path=a,b", "an entry for each of the engine's 1 inputs"),
    ],
)
def test_a_bad_flag_is_explained(dataset, flag, message):
    assert message in fails(*dataset.flags, flag).lines("E")[0]


@pytest.mark.parametrize(
    ("flag", "file", "log"),
    [
        ("gpu_engines", "engine", "trace.json"),
        ("map_path", "val_map.txt", "summary.txt"),
        ("user_conf_path", "user.conf", "detail.txt"),
        ("tensor_path", "int8_linear/image 7.JPEG.npy", "accuracy.json"),
    ],
)
def test_no_log_is_written_over_an_input(dataset, flag, file, log):
    shutil.copytree(dataset.folder, "own")
    Path(f"mlperf_log_{log}").symlink_to(f"own/{file}")
    result = fails(*dataset.flags, "--trustPlans", f"--{flag}=own/{Path(file).parts[0]}")
    assert f"Cannot write ./mlperf_log_{log}" in result.lines("E")[0]
    assert Path("own", file).read_bytes() == (dataset.folder / file).read_bytes()


@pytest.mark.parametrize(
    ("index", "message"),
    [(0, """but the engine's input "x" takes"""), (49, "image 49.JPEG.npy is")],  # The last is read during the test.
)
def test_a_sample_of_the_wrong_type_is_explained(dataset, index, message):
    shutil.copytree(dataset.folder / "int8_linear", "samples")
    np.save(f"samples/image {index}.JPEG.npy", np.zeros(1024, np.float32))
    flags = ["--tensor_path=samples", "--test_mode=AccuracyOnly", "--performance_sample_count=8"]
    assert message in fails(*dataset.flags, *flags).lines("E")[0]
