"""Building, saving and loading engines."""

import json
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from ingot import _core
from ingot._arrays import export_finished
from ingot._progress import StatusLine
from ingot.context import Context
from ingot.errors import ArgumentError
from ingot.quantisation import Quantisation, QuantisationInfo, info_from, settings_of


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Path | bytes | bytearray | memoryview
Shape: TypeAlias = Sequence[int]
Profile: TypeAlias = Mapping[str, Shape | tuple[Shape, Shape, Shape]]


class TensorInfo(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    """-1 where a dimension is dynamic."""


class ShapeRange(NamedTuple):
    """The shapes that one input may take. Kernels are tuned at `opt`."""

    min: Shape
    opt: Shape
    max: Shape


class Verification(NamedTuple):
    """How an engine compares with its model, run in FP32 without optimisation."""

    passed: bool
    error: float
    report: str
    fp32_nodes: list[str]
    """What to build with, if that would help."""


class Engine:
    """A compiled model, from build() or load(). It is immutable, safe to share between threads, and can be pickled."""

    def __init__(self, core: _core.Engine) -> None:
        self._core = core

    @staticmethod
    def build(
        onnx: Source | ModelProto,
        *,
        weights: Mapping[str, Any] | None = None,
        device: object = None,
        precision: Literal["as_model", "fp16", "bf16"] = "as_model",
        quantisation: Quantisation | None = None,
        tf32: bool = True,
        sparsity: Literal["disable", "enable", "force"] = "disable",
        profiles: Profile | Sequence[Profile] | None = None,
        effort: int = 3,
        timing_cache: Path | None = None,
        engine_cache: Path | bool = False,
        progress: Callable[[str, int, int], object] | None = None,
        fp32_nodes: Sequence[str] = (),
        io_types: Mapping[str, Any] | None = None,
        refitting: Literal["none", "allowed", "required"] = "none",
        workspace_limit: int | None = None,
        cublas: bool = True,
        cudnn: bool = True,
    ) -> "Engine":
        """Compiles and tunes a model, given as a path, as bytes or as an onnx.ModelProto. Ctrl-C stops it.

        weights: arrays for initialisers that the model leaves out. They are copied.
        device: "cpu", "cuda", "cuda:N" or a torch.device. By default INGOT_DEVICE, else a GPU, else the CPU.
        precision: "fp16" and "bf16" are used wherever they are safe. Inputs and outputs keep their types.
        quantisation: runs products and convolutions in 8 bits. A model that quantises itself ignores it.
        tf32: lets FP32 products on a GPU round their operands to 10 bits of mantissa.
        sparsity: "enable" skips the zeros of 2:4 sparse weights. "force" prunes them first, which changes results.
        profiles: for each input its one shape, or its (min, opt, max) shapes. Other dynamic dimensions take any size.
        effort: from 0, which times nothing, to 5.
        timing_cache: a file that tuning results are read from and written back to.
        engine_cache: a folder, or True for the user's cache. The next build of the same model and options only loads.
        progress: called with (phase, done, total) in place of the status line. What it raises stops the build.
        fp32_nodes: ONNX nodes that stay in FP32. A * stands for any text.
        io_types: other types for inputs and outputs, such as {"image": "float16"}. "int8" for floats holds codes.
        refitting: "allowed" keeps what refit() needs; "required" also leaves the weights out of the saved file.
        workspace_limit: in bytes. A kernel that needs more is chosen only if all its rivals do.
        cublas, cudnn: whether these libraries may compete with Ingot's own kernels.
        """
        status = StatusLine()
        try:
            return Engine(
                _core.build(
                    _source(onnx),
                    export_finished(weights or {}),
                    _core.best_device() if device is None else str(device),
                    _number("precision", precision, ("as_model", "fp16", "bf16")),
                    {} if quantisation is None else settings_of(quantisation),
                    tf32,
                    _number("sparsity", sparsity, ("disable", "enable", "force")),
                    [_ranges(each) for each in ([profiles] if isinstance(profiles, Mapping) else profiles or ())],
                    operator.index(effort),
                    timing_cache,
                    ("" if engine_cache else None) if isinstance(engine_cache, bool) else os.fspath(engine_cache),
                    progress or status.show,
                    [fp32_nodes] if isinstance(fp32_nodes, str) else list(fp32_nodes),
                    {name: _type_name(dtype) for name, dtype in (io_types or {}).items()},
                    _number("refitting", refitting, ("none", "allowed", "required")),
                    workspace_limit,
                    cublas,
                    cudnn,
                )
            )
        finally:
            status.erase()

    @staticmethod
    def load(
        engine: Source,
        *,
        device: object = None,
        require_matching_plan: bool = False,
        ignore_plans: bool = False,
        trust_plans: bool = False,
    ) -> "Engine":
        """Loads a file or bytes. An engine that was built for other hardware is specialised again, with a warning.

        device: by default INGOT_DEVICE, else the kind of device that it was built for.
        require_matching_plan: raises instead of specialising it again.
        ignore_plans: uses only its graph and weights, and tunes it afresh.
        trust_plans: runs a stranger's plan, which is executable code, as it is. Otherwise a plan that this user's Ingot
            did not save is made again from the graph, with the stored choices of kernels.
        """
        name = None if device is None else str(device)
        return Engine(_core.load(_source(engine), name, require_matching_plan, ignore_plans, trust_plans))

    def save(self, file: Path) -> None:
        """Replaces `file` atomically."""
        self._core.save(file)

    def serialize(self) -> bytes:
        return self._core.serialize()

    def context(self, *, profile: int = 0, threads: int = 0, grow_caches: bool = False) -> Context:
        """`threads` is for each run on a CPU; 0 shares the cores among the contexts that are running.

        `grow_caches` spares a decoder the copy of each present that comes back as a past. The next present is then a
        longer, strided view of the same memory, so a write to one shows in the others.
        """
        return Context(self._core, profile, threads, grow_caches)

    @property
    def device(self) -> str:
        return self._core.device()

    @property
    def inputs(self) -> list[TensorInfo]:
        return _infos(self._core.inputs())

    @property
    def outputs(self) -> list[TensorInfo]:
        return _infos(self._core.outputs())

    @property
    def weights(self) -> list[TensorInfo]:
        """Those that refit() can replace."""
        return _infos(self._core.weights())

    @property
    def profiles(self) -> list[dict[str, ShapeRange]]:
        return [
            {name: ShapeRange(*map(tuple, shapes)) for name, shapes in profile.items()}
            for profile in self._core.profiles()
        ]

    @property
    def metadata(self) -> dict[str, str]:
        """The model's metadata_props."""
        return self._core.metadata()

    @property
    def quantisation(self) -> QuantisationInfo:
        return info_from(self._core)

    @property
    def rows_are_independent(self) -> bool:
        """Whether the graph proves that each output row, along the first axis, depends on that input row alone."""
        return self._core.rows_are_independent()

    def layer_info(self, profile: int = 0) -> dict[str, Any]:
        """The plan, as ingotexec --exportLayerInfo writes it."""
        return dict(json.loads(self._core.layer_info(profile)))

    def explain(self, profile: int = 0) -> str:
        """The plan as text for people."""
        return self._core.explain(profile)

    def verify(
        self, inputs: Mapping[str, Any], onnx: Source | ModelProto | None = None, *, profile: int = 0
    ) -> Verification:
        """Checks the engine on these inputs against `onnx`, or against the graph that it stores."""
        return Verification(
            *self._core.verify(export_finished(inputs), None if onnx is None else _source(onnx), profile)
        )

    def refit(self, weights: Mapping[str, Any] | Source | ModelProto) -> "Engine":
        """A new engine with these weights, or those of a model with the same graph. Nothing is timed again."""
        return Engine(self._core.refit(export_finished(weights) if isinstance(weights, Mapping) else _source(weights)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine.load, (self.serialize(),)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(each.name for each in tensors) for tensors in (self.inputs, self.outputs))
        return f"<ingot.Engine on {self.device}: ({inputs}) -> ({outputs})>"


def _source(source: Source | ModelProto) -> Path | memoryview:
    if isinstance(source, str | os.PathLike):
        return source
    if not isinstance(source, bytes | bytearray | memoryview) and not hasattr(source, "SerializeToString"):
        raise ArgumentError(f"expected a path, bytes or an ONNX model, but got a {type(source).__name__}")
    return memoryview(source.SerializeToString() if hasattr(source, "SerializeToString") else source).cast("B")


def _type_name(dtype: object) -> str:
    """From a name, or from NumPy's or PyTorch's type."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def _number(option: str, value: str, choices: Sequence[str]) -> int:
    if value not in choices:
        raise ArgumentError(f"{option} is {value!r}, but must be one of {', '.join(map(repr, choices))}")
    return choices.index(value)


def _ranges(profile: Profile) -> dict[str, Any]:
    ranges: dict[str, Any] = {}
    for name, shapes in profile.items():
        ranges[name] = shapes if any(hasattr(each, "__len__") for each in shapes) else [shapes] * 3
        if len(ranges[name]) != 3:
            raise ArgumentError(f"the profile gives '{name}' {shapes}, which is neither a shape nor (min, opt, max)")
    return ranges


def _infos(described: list[tuple[str, str, list[int]]]) -> list[TensorInfo]:
    return [TensorInfo(name, dtype, tuple(shape)) for name, dtype, shape in described]
