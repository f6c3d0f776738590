"""The functions that together define one plugin."""

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ingot.tensorrt.plugin._attributes import Attribute
from ingot.tensorrt.plugin._descriptions import SizeTensorDesc, TensorDesc
from ingot.tensorrt.plugin._shapes import AnyShape

Function = Callable[..., Any]


class Step:
    """An `impl` or `autotune` function. It takes the inputs, and then by name whichever other values it wants."""

    def __init__(self, function: Function, inputs: int, offered: Sequence[str]) -> None:
        self.function, self.wanted = function, list(inspect.signature(function).parameters)[inputs:]
        if "outputs" not in self.wanted or not set(self.wanted) <= set(offered):
            raise ValueError(
                f"{function.__name__} must take {inputs} inputs, and then outputs and any others of "
                f"{', '.join(offered)}. After those inputs it takes: {', '.join(self.wanted) or 'nothing'}"
            )

    def __call__(self, inputs: Sequence[Any], values: Mapping[str, Any]) -> Any:
        return self.function(*inputs, **{name: values[name] for name in self.wanted})


class Definition:
    def __init__(self, plugin_id: str, describer: Function) -> None:
        self.id, self.describer = plugin_id, describer
        self.namespace, _, self.name = plugin_id.partition("::")
        if not (self.namespace and self.name) or "::" in self.name:
            raise ValueError(f'a plugin\'s id is "namespace::name", not "{plugin_id}"')
        self.hints = typing.get_type_hints(describer)
        names = list(inspect.signature(describer).parameters)
        self.input_count = sum(self.hints.get(name) is TensorDesc for name in names)
        if any(self.hints.get(name) is TensorDesc for name in names[self.input_count :]):
            raise ValueError(f"{describer.__name__} must take its TensorDescs before its attributes")
        self.attributes = {name: Attribute.annotated(name, self.hints.get(name)) for name in names[self.input_count :]}
        self.impl: Step | None = None
        self.autotune: Step | None = None
        self.has_kernel = False

    def step(self, function: Function, *more: str) -> Step:
        return Step(function, self.input_count, [*self.attributes, "outputs", *more])

    def check_arguments(self, inputs: int | None, attributes: Mapping[str, Any]) -> None:
        if inputs not in (None, self.input_count):
            raise ValueError(f"{self.id} takes {self.input_count} inputs, not {inputs}")
        if set(attributes) != set(self.attributes):
            raise ValueError(f"{self.id} takes the attributes {list(self.attributes)}, not {list(attributes)}")

    def describe(self, inputs: Sequence[TensorDesc], attributes: Mapping[str, Any]) -> list[TensorDesc]:
        self.check_arguments(len(inputs), attributes)
        given = self.describer(*inputs, **attributes)
        outputs = list(given) if isinstance(given, tuple | list) else [given]
        if not outputs or not all(isinstance(each, TensorDesc) for each in outputs):
            raise ValueError(f"{self.describer.__name__} must return a TensorDesc or a tuple of them, not {given!r}")
        for index, output in enumerate(outputs):
            if isinstance(output, SizeTensorDesc):
                output.index = index
        return outputs

    def output_count(self, attributes: Mapping[str, Any]) -> int:
        """It is needed before the inputs' ranks are known, so the annotation is used where it gives the number."""
        returned = self.hints.get("return")
        if returned is TensorDesc:
            return 1
        if len(items := typing.get_args(returned)) > 1 and ... not in items and typing.get_origin(returned) is tuple:
            return len(items)
        return len(self.describe([TensorDesc(AnyShape(0)) for _ in range(self.input_count)], attributes))
