"""The classes that programs derive from. The library calls their methods by name, and logs what those raise."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, SupportsInt, TypeVar

from ingot.tensorrt._bindings import CalibrationAlgoType, DataType, ErrorCodeTRT, SeekPosition, Severity, TensorLocation
from ingot.tensorrt._values import Dims

__all__ = [
    "IDebugListener",
    "IErrorRecorder",
    "IGpuAllocator",
    "IGpuAsyncAllocator",
    "IInt8Calibrator",
    "IInt8EntropyCalibrator",
    "IInt8EntropyCalibrator2",
    "IInt8LegacyCalibrator",
    "IInt8MinMaxCalibrator",
    "ILogger",
    "IOutputAllocator",
    "IProfiler",
    "IProgressMonitor",
    "IStreamReader",
    "IStreamReaderV2",
    "IStreamWriter",
    "Logger",
    "Profiler",
]
_Self = TypeVar("_Self")
_Severity = Severity


class ILogger(ABC):
    """The latest one that was given to the library gets every message."""

    Severity = _Severity
    INTERNAL_ERROR, ERROR, WARNING = _Severity.INTERNAL_ERROR, _Severity.ERROR, _Severity.WARNING
    INFO, VERBOSE = _Severity.INFO, _Severity.VERBOSE

    @abstractmethod
    def log(self, severity: Any, msg: str) -> None: ...

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *raised: object) -> None:
        return None


class Logger(ILogger):
    def __init__(self, min_severity: Severity = Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[Ingot] [{'FEWIV'[severity]}] {msg}", file=sys.stderr)


class IErrorRecorder(ABC):
    MAX_DESC_LENGTH = 127

    @abstractmethod
    def report_error(self, code: ErrorCodeTRT, description: str, /) -> bool: ...


class IProfiler(ABC):
    @abstractmethod
    def report_layer_time(self, layer_name: str, ms: float) -> None: ...


class Profiler(IProfiler):
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:g}ms")


class IProgressMonitor:
    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        pass

    def step_complete(self, phase_name: str, step: int) -> bool:
        """False stops the build."""
        return True

    def phase_finish(self, phase_name: str) -> None:
        pass


class IDebugListener(ABC):
    @abstractmethod
    def process_debug_tensor(
        self, addr: int, location: TensorLocation, type: DataType, shape: Dims, name: str, stream: int
    ) -> None: ...


class IOutputAllocator:
    """Override notify_shape, and one of the other two."""

    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> SupportsInt | None:
        raise NotImplementedError

    def reallocate_output_async(
        self, tensor_name: str, memory: int, size: int, alignment: int, stream: int
    ) -> SupportsInt | None:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        raise NotImplementedError


class IGpuAllocator:
    """Override allocate and deallocate, or their async forms."""

    def allocate(self, size: int, alignment: int, flags: int) -> SupportsInt | None:
        raise NotImplementedError

    def deallocate(self, memory: int) -> bool:
        raise NotImplementedError

    def allocate_async(self, size: int, alignment: int, flags: int, stream: int) -> SupportsInt | None:
        return self.allocate(size, alignment, flags)

    def deallocate_async(self, memory: int, stream: int) -> bool:
        return self.deallocate(memory)


class IGpuAsyncAllocator(IGpuAllocator):
    pass


class IStreamReader(ABC):
    @abstractmethod
    def read(self, size: int, /) -> bytes: ...


class IStreamReaderV2(ABC):
    takes_stream = True

    @abstractmethod
    def read(self, size: int, stream: int, /) -> bytes: ...

    def seek(self, offset: int, where: SeekPosition) -> bool:
        """Never called: the stream is read from where it stands."""
        return False


class IStreamWriter(ABC):
    @abstractmethod
    def write(self, data: bytes, /) -> int: ...


class IInt8Calibrator:
    def get_algorithm(self) -> CalibrationAlgoType:
        raise NotImplementedError

    def get_batch_size(self) -> int:
        return 1

    def get_batch(self, names: list[str]) -> Sequence[SupportsInt] | None:
        """An address on the build's device for each input, or None after the last batch."""
        raise NotImplementedError

    def read_calibration_cache(self) -> Any:
        return None

    def write_calibration_cache(self, cache: bytes) -> None:
        pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8EntropyCalibrator2(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


class IInt8LegacyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.LEGACY_CALIBRATION

    def get_quantile(self) -> float:
        raise NotImplementedError
