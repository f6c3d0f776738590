"""Running an engine."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from ingot import _core, _sequences
from ingot._arrays import (
    DEFAULT_STREAM,
    NUMPY,
    by_name,
    export_all,
    export_finished,
    export_targets,
    library_of,
    stream_handle,
)
from ingot._caches import GrowingCaches
from ingot.errors import ArgumentError


class StepTiming(NamedTuple):
    """What one step of a plan did in one run."""

    name: str
    kernel: str
    nodes: list[str]
    milliseconds: float
    floor_milliseconds: float
    flops: float
    bytes: float


class Context:
    """The memory for running an engine, from Engine.context(). It keeps its engine alive.

    Any thread may use it; calls that overlap run one after another. Use one context for each concurrent request.
    """

    def __init__(self, engine: _core.Engine, profile: int, threads: int, grow_caches: bool) -> None:
        self._session = _core.Session(engine, profile, threads)
        self._caches = GrowingCaches(engine, profile, grow_caches)
        self._output_types = {name: dtype for name, dtype, _ in engine.outputs()}
        self._sequence_ports = engine.inputs() if _sequences.names_of_sequences(engine.inputs()) else []
        self._sequence_outputs = _sequences.names_of_sequences(engine.outputs())

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Returns new outputs by name, in the model's order, as arrays of the inputs' own library and device.

        With PyTorch's CUDA tensors the run is queued on PyTorch's current stream, like any of its own operations, and
        an index out of range is reported by wait() or a later run. With all other arrays it has finished on return.
        Ctrl-C stops a Loop between two trips. A sequence is a list of arrays.
        """
        if self._sequence_ports:
            inputs = _sequences.pack(by_name(inputs), self._sequence_ports)
        return _sequences.unpack(self._run(inputs), self._sequence_outputs)

    def enqueue(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any], stream: Any = None) -> dict[str, Any]:
        """Queues a run that writes into `outputs`, which are contiguous arrays on the engine's device.

        `stream` is PyTorch's or CuPy's, or a cudaStream_t as a number. By default it is PyTorch's current one for its
        tensors, and otherwise the default stream. Keep every array alive and unchanged until the stream is done.
        An output whose size depends on the data must be left out: it is returned, which waits for the run.
        """
        like = next(iter({**by_name(inputs), **by_name(outputs)}.values()), None)
        handle = stream_handle(stream, like)
        shared, targets = (
            export_all(inputs, handle or DEFAULT_STREAM),
            export_targets(outputs, handle or DEFAULT_STREAM),
        )
        found = self._session.enqueue_into(shared, handle, targets)
        return {name: library_of(like).adopt(result) for name, result in found.items()}

    def output_shapes(self, inputs: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        """Those of the arrays that enqueue() needs for these inputs."""
        return self._output_shapes(by_name(inputs), {})

    def wait(self) -> None:
        """Waits for the runs that were queued, and raises if their data held an index out of range."""
        self._session.wait()

    def profile(self, inputs: Mapping[str, Any]) -> list[StepTiming]:
        """Runs once, timing each step."""
        return [StepTiming(*step) for step in self._session.profile(export_finished(inputs))]

    @property
    def memory_bytes(self) -> int:
        """Activations and workspace that the context now holds on its device."""
        return self._session.memory_bytes()

    def _run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        library, on_gpu = NUMPY, None
        for array in by_name(inputs).values():
            candidate = library_of(array)
            if candidate.is_torch and array.is_cuda:
                library, on_gpu = candidate, array
                break
            if library is NUMPY:
                library = candidate
        if library is NUMPY:
            self._check_numpy_has_types()

        outputs = dict.fromkeys(self._output_types)
        rooms = self._caches.claim(inputs, library)
        if rooms.arrays:
            shapes = self._output_shapes({**inputs, **rooms.arrays}, rooms.lengths)
            rooms = self._caches.make_space(rooms, shapes)
            inputs = {**inputs, **rooms.arrays}
            outputs.update(self._caches.presents(rooms, shapes))
        if on_gpu is None:
            for name, result in self._session.run(export_all(inputs), rooms.lengths).items():
                outputs[name] = library.adopt(result)
        else:
            self._enqueue(inputs, rooms.lengths, on_gpu, outputs)
        self._caches.offer(outputs, rooms, library)
        return outputs

    def _output_shapes(self, inputs: Mapping[str, Any], lengths: dict[str, int]) -> dict[str, tuple[int, ...]]:
        shapes = zip(self._output_types, self._session.output_shapes(export_all(inputs), lengths), strict=True)
        return {name: tuple(shape) for name, shape in shapes if shape is not None}

    def _enqueue(self, inputs: Mapping[str, Any], lengths: dict[str, int], like: Any, outputs: dict[str, Any]) -> None:
        torch = sys.modules["torch"]

        def allocate(name: str, shape: list[int], dtype: str) -> Any:
            outputs[name] = tensor = like.new_empty(shape, dtype=getattr(torch, dtype))
            return torch.utils.dlpack.to_dlpack(tensor)

        stream = stream_handle(None, like)
        shared = export_all(inputs, stream or DEFAULT_STREAM)
        for name, result in self._session.enqueue(shared, lengths, stream, allocate).items():
            outputs[name] = torch.from_dlpack(result)
        for array in inputs.values():
            if not isinstance(array, torch.Tensor) and library_of(array) is not NUMPY:
                self.wait()  # Its library knows nothing of this stream, and might reuse the memory too soon.

    def _check_numpy_has_types(self) -> None:
        for name, dtype in self._output_types.items():
            if dtype.startswith(("bfloat", "float8")):
                raise ArgumentError(f"NumPy has no {dtype} for '{name}'. Pass PyTorch tensors, or build with io_types")
