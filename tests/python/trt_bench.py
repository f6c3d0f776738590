"""Building and running with the tensorrt module, on the CPU's host pointers."""

import ctypes

import numpy as np

import ingot.tensorrt as trt
from small_models import model


class Recorder(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.errors = []

    def log(self, severity, msg):
        if severity <= trt.Logger.ERROR:
            self.errors.append(msg)


class Outputs(trt.IOutputAllocator):
    def __init__(self):
        self.memory, self.shapes = {}, {}

    def reallocate_output(self, name, memory, size, alignment):
        self.memory[name] = np.zeros(size, np.uint8)
        return self.memory[name].ctypes.data

    def notify_shape(self, name, shape):
        self.shapes[name] = tuple(shape)


def array_at(address, shape, dtype=np.float32):
    size = trt.volume(shape) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


class Bench:
    def __init__(self):
        self.logger = Recorder()
        self.builder = trt.Builder(self.logger)
        self.network, self.config = self.builder.create_network(), self.builder.create_builder_config()
        self.config.builder_optimization_level = 0

    def parse(self, graph):
        parser = trt.OnnxParser(self.network, self.logger)
        parser.parse(model(graph).SerializeToString())
        return parser

    def input(self, shape, name="x", dtype=trt.float32):
        return self.network.add_input(name, dtype, shape)

    def constant(self, values, dtype=np.float32):
        array = np.array(values, dtype)
        return self.network.add_constant(array.shape, array).get_output(0)

    def build(self, *outputs):
        """Goes through a saved plan."""
        for output in outputs:
            self.network.mark_output(output)
        plan = self.builder.build_serialized_network(self.network, self.config)
        return plan and trt.Runtime(self.logger).deserialize_cuda_engine(plan)

    def run(self, engine, context=None, **inputs):
        assert engine, self.logger.errors
        context, outputs = context or engine.create_execution_context(), Outputs()
        names = [name for name in engine if name not in inputs]
        for name in names:
            context.set_output_allocator(name, outputs)
        kept = {name: np.array(values, trt.nptype(engine.get_tensor_dtype(name))) for name, values in inputs.items()}
        for name, array in kept.items():
            context.set_input_shape(name, array.shape)
            context.set_tensor_address(name, array.ctypes.data)
        if not context.execute_async_v3(0):
            return None
        types = {name: trt.nptype(engine.get_tensor_dtype(name)) for name in names}
        return [
            array_at(outputs.memory[name].ctypes.data, outputs.shapes[name], types[name]).tolist() for name in names
        ]

    def error(self):
        return "\n".join(self.logger.errors.pop(0) for _ in list(self.logger.errors))
