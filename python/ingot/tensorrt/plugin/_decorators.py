"""Defining plugins, and adding them to a network."""

from collections.abc import Callable
from typing import Any, TypeVar

from ingot.tensorrt._bindings import ITensor, get_plugin_registry
from ingot.tensorrt.plugin._adapter import Creator, Plugin
from ingot.tensorrt.plugin._definition import Definition, Function

__all__ = ["aot_impl", "autotune", "impl", "op", "register"]
_Decorated = TypeVar("_Decorated", bound=Function)
_Layer = tuple[list[ITensor], list[ITensor], Plugin]


class PluginDef:
    """What `op.NAMESPACE.NAME` is. Call it with tensors and attributes, and give the result to `add_plugin`."""

    def __init__(self, definition: Definition) -> None:
        self.definition, self._is_registered = definition, False

    def _register(self) -> None:
        if not self._is_registered:
            self._is_registered = get_plugin_registry().register_creator(
                Creator(self.definition), self.definition.namespace
            )

    def __call__(self, *inputs: ITensor, **attributes: Any) -> Callable[[bool], _Layer]:
        if not all(isinstance(each, ITensor) for each in inputs):
            raise ValueError(f"the inputs of {self.definition.id} must be ITensors. Give its attributes by name")
        self.definition.check_arguments(len(inputs), attributes)
        for name, value in attributes.items():
            self.definition.attributes[name].check(value)
        self._register()
        return lambda aot: (list(inputs), [], Plugin(self.definition, attributes, aot))


_PLUGINS: dict[str, PluginDef] = {}


def _find(plugin_id: str, error: type[Exception] = ValueError) -> PluginDef:
    if plugin_id not in _PLUGINS:
        raise error(f"{plugin_id} is not a plugin. Describe it first, with tensorrt.plugin.register")
    return _PLUGINS[plugin_id]


class _Namespace:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> PluginDef:
        return _find(f"{self._name}::{name}", AttributeError)


class _Namespaces:
    def __getattr__(self, name: str) -> _Namespace:
        if not any(each.definition.namespace == name for each in _PLUGINS.values()):
            raise AttributeError(f"no plugin is in the namespace {name}. Describe one with tensorrt.plugin.register")
        return _Namespace(name)


op = _Namespaces()


def register(plugin_id: str, lazy_register: bool = False) -> Callable[[_Decorated], _Decorated]:
    """For the function that describes the outputs. It takes a TensorDesc for each input, and then the attributes.

    With `lazy_register`, ONNX models and engines find the plugin only once `op` has been called for it.
    """

    def decorate(function: _Decorated) -> _Decorated:
        if plugin_id in _PLUGINS:
            raise ValueError(f"{plugin_id} is registered already. Choose another name")
        _PLUGINS[plugin_id] = PluginDef(Definition(plugin_id, function))
        if not lazy_register:
            _PLUGINS[plugin_id]._register()
        return function

    return decorate


def impl(plugin_id: str) -> Callable[[_Decorated], _Decorated]:
    """For the function that runs it. It takes a Tensor for each input, then attributes, outputs, stream and tactic."""
    definition = _find(plugin_id).definition

    def decorate(function: _Decorated) -> _Decorated:
        definition.impl = definition.step(function, "stream", "tactic")
        return function

    return decorate


def autotune(plugin_id: str) -> Callable[[_Decorated], _Decorated]:
    """For a function that gives AutoTuneCombinations. It takes a TensorDesc for each input, attributes and outputs."""
    definition = _find(plugin_id).definition

    def decorate(function: _Decorated) -> _Decorated:
        definition.autotune = definition.step(function)
        return function

    return decorate


def aot_impl(plugin_id: str) -> Callable[[_Decorated], _Decorated]:
    """The function is never called: the plugin runs by its `impl`, and is refused if it has none."""
    _find(plugin_id).definition.has_kernel = True
    return lambda function: function
