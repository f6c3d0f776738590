"""Writes folders in ONNX's test layout, with ONNX Runtime's answers, and checks them with ingot-conformance.

INGOT_DEVICE chooses the device. INGOTEXEC chooses the build: ingot-conformance is found beside it.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime

import onnx

ROOT = Path(__file__).resolve().parents[2]
INGOTEXEC = Path(os.environ.get("INGOTEXEC", ROOT / "build/bin/ingotexec")).resolve()
CONFORMANCE = INGOTEXEC.with_name("ingot-conformance")


def conformance(*arguments):
    return subprocess.run([CONFORMANCE, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def check(*arguments):
    result = conformance(*arguments)
    print(result.stdout)
    assert result.returncode == 0, result.stdout


def ingotexec(*flags):
    result = subprocess.run([INGOTEXEC, *flags], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd="/")
    assert result.returncode == 0, result.stdout
    return result.stdout


def named_files(data_set, kind):
    return ",".join(f"{onnx.load_tensor(file).name}:{file}" for file in data_set.glob(f"{kind}_*.pb"))


def as_ports(name, value):
    """A sequence is its elements and its shapes, and a ZipMap's maps are a matrix."""
    if not isinstance(value, list):
        return {name: value}
    if value and isinstance(value[0], dict):
        return {name: np.array([list(row.values()) for row in value], np.float32)}
    shapes = np.array([item.shape for item in value], np.int64)
    return {name: np.concatenate([item.ravel() for item in value]), f"{name}[shapes]": shapes}


def save_data_set(folder, inputs, outputs):
    (data_set := folder / f"test_data_set_{len(list(folder.glob('test_data_set_*')))}").mkdir()
    for kind, values in ("input", inputs), ("output", outputs):
        ports = [port for name, value in values.items() for port in as_ports(name, value).items()]
        for index, (name, array) in enumerate(ports):
            onnx.save_tensor(onnx.numpy_helper.from_array(array, name), data_set / f"{kind}_{index}.pb")


def oracle(folder, threads=1):
    """ONNX Runtime with its rewrites off, as a function from named inputs to named outputs."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    inputs, outputs = ([port.name for port in ports] for ports in (session.get_inputs(), session.get_outputs()))
    lists = {port.name for port in session.get_inputs() if port.type.startswith("seq")}

    def run(feeds):
        """Also saves the run as the folder's next data set. Feeds that the model does not take are left out."""
        feeds = {name: feeds[name] if name in lists else np.asarray(feeds[name]) for name in inputs}
        results = dict(zip(outputs, session.run(None, feeds), strict=True))
        save_data_set(folder, feeds, results)
        return results

    return run


def parse(graph, opset=21):
    """A model from a graph in ONNX's text syntax, which functions of the domain "local" may follow."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1, "ai.onnx.ml" : 3, "local" : 1]>'
    return onnx.parser.parse_model(f"{header} g {graph}")


def draw(declared, given, generator):
    """The array or the function of (generator, shape) that `given` has for an input, or else random values."""
    if declared.type.HasField("sequence_type"):
        return given[declared.name]
    tensor = declared.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if declared.name in given and not callable(given[declared.name]):
        return np.asarray(given[declared.name], dtype)
    shape = [given[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
    if declared.name in given:
        return np.asarray(given[declared.name](generator, shape), dtype)
    if dtype.kind == "f":
        return np.asarray(generator.standard_normal(shape), dtype)
    return np.asarray(generator.integers(0, 2 if dtype.kind == "b" else 256, shape)).astype(dtype)


def write(folder, graph, *data_sets, weights="", opset=21, **save_options):
    """Saves a graph given as text. The inputs named in `weights` become initialisers, drawn from the first data set.

    A data set gives sizes to dimension names, and values to inputs as `draw` reads them.
    """
    model, generator, data_sets = parse(graph, opset), np.random.default_rng(0), data_sets or [{}]
    for declared in [each for each in model.graph.input if each.name in weights.split()]:
        values = draw(declared, data_sets[0], generator)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, declared.name))
        model.graph.input.remove(declared)
    onnx.save(model, folder / "model.onnx", **save_options)
    run = oracle(folder)
    for given in data_sets:
        run({declared.name: draw(declared, given, generator) for declared in model.graph.input})
    return folder


def below(limit):
    """For `draw`: integers from 0 up to `limit`."""
    return lambda generator, shape: generator.integers(0, limit, shape)


def scaled(deviation):
    """For `draw`: normal values."""
    return lambda generator, shape: generator.normal(0, deviation, shape)


def verify(folder, tolerance=("--atol=1e-5", "--rtol=1e-5")):
    """In FP32 to this tolerance, and in FP16, where integers must still be exact."""
    engine = folder / "model.engine"
    for precision, limits in ("--noTF32", tolerance), ("--fp16", ("--atol=0.02", "--rtol=0.02")):
        ingotexec(f"--onnx={folder}/model.onnx", f"--saveEngine={engine}", "--skipInference", precision)
        for each in folder.glob("test_data_set_*"):
            files = f"--loadInputs={named_files(each, 'input')}", f"--loadRefOutputs={named_files(each, 'output')}"
            ingotexec(f"--loadEngine={engine}", *files, *limits, "--iterations=1", "--duration=0", "--warmUp=0")


def write_with_answers(folder, graph, *data_sets, opset=21):
    """For what ONNX Runtime cannot run. Each data set has an array for every input and output."""
    model = parse(graph, opset)
    onnx.save(model, folder / "model.onnx")
    for arrays in data_sets:
        sides = model.graph.input, model.graph.output
        save_data_set(folder, *({port.name: draw(port, arrays, None) for port in ports} for ports in sides))
    return folder
