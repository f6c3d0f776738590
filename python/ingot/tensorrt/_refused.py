"""The names of what Ingot does not do. Programs can import and annotate with them, and using one gives the reason."""

from collections.abc import Callable
from typing import Any, NoReturn

from ingot.tensorrt import _bindings

__all__ = [
    "IAlgorithm",
    "IAlgorithmContext",
    "IAlgorithmIOInfo",
    "IAlgorithmSelector",
    "IAlgorithmVariant",
    "IDistCollectiveLayer",
    "IMoELayer",
    "IPluginCreatorV3Quick",
    "IPluginV3QuickBuild",
    "IPluginV3QuickCore",
    "IPluginV3QuickRuntime",
    "TimingCacheKey",
    "TimingCacheValue",
]

_SELECTOR = "Ingot has no algorithm selector. Use a timing cache for builds that repeat"
_KEYS = "Ingot's timing cache has no keys. It is text: serialize it, and edit that"
_EXPERTS = "Ingot has no layer for mixtures of experts. Gather each token's weights"
_COLLECTIVES = "An engine runs on one device"
_QUICK = "Ingot has no quick plugin interfaces. Use the decorators of tensorrt.plugin, or subclass IPluginV3"
_RANGES = "A refit keeps the dynamic ranges. Build again"


def _refusal(reason: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **named: Any) -> NoReturn:
        raise NotImplementedError(reason)

    return refuse


def _class(name: str, reason: str) -> Any:
    return type(name, (), {"__new__": _refusal(reason)})


IAlgorithm, IAlgorithmContext = _class("IAlgorithm", _SELECTOR), _class("IAlgorithmContext", _SELECTOR)
IAlgorithmIOInfo, IAlgorithmVariant = _class("IAlgorithmIOInfo", _SELECTOR), _class("IAlgorithmVariant", _SELECTOR)
IAlgorithmSelector = _class("IAlgorithmSelector", _SELECTOR)
IDistCollectiveLayer, IMoELayer = _class("IDistCollectiveLayer", _COLLECTIVES), _class("IMoELayer", _EXPERTS)
IPluginCreatorV3Quick = _class("IPluginCreatorV3Quick", _QUICK)
IPluginV3QuickBuild, IPluginV3QuickCore = _class("IPluginV3QuickBuild", _QUICK), _class("IPluginV3QuickCore", _QUICK)
IPluginV3QuickRuntime = _class("IPluginV3QuickRuntime", _QUICK)
TimingCacheKey, TimingCacheValue = _class("TimingCacheKey", _KEYS), _class("TimingCacheValue", _KEYS)

_METHODS = {
    _bindings.IExecutionContext: {"set_communicator": _COLLECTIVES},
    _bindings.INetworkDefinition: {
        "add_dist_collective": _COLLECTIVES,
        "add_dynamic_quantize_v2": "Ingot has no layer for dynamic quantisation. Give a quantize layer its scales",
        "add_moe": _EXPERTS,
    },
    _bindings.ITimingCache: dict.fromkeys(["query", "queryKeys", "update"], _KEYS),
    _bindings.Refitter: dict.fromkeys(
        ["get_dynamic_range", "get_tensors_with_dynamic_range", "set_dynamic_range"], _RANGES
    ),
}
for _owner, _reasons in _METHODS.items():
    for _name, _reason in _reasons.items():
        setattr(_owner, _name, _refusal(_reason))

_bindings.IBuilderConfig.algorithm_selector = property(
    lambda config: None, lambda config, selector: None if selector is None else _refusal(_SELECTOR)()
)
