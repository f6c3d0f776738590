"""Tensors as the build knows them."""

from collections.abc import Iterable

from ingot.tensorrt._bindings import DataType, DynamicPluginTensorDesc, TensorFormat
from ingot.tensorrt.plugin._shapes import Extent, Shape, ShapeExpr, ShapeExprs

__all__ = ["SizeTensorDesc", "SizeTensorShapeExpr", "TensorDesc", "from_shape_expr", "size_tensor"]


class TensorDesc:
    """In a `register` function it has a `shape_expr`, and in an `autotune` function a `shape`."""

    is_size_tensor = False

    def __init__(
        self,
        shape_expr: ShapeExprs | None = None,
        dtype: DataType | None = None,
        format: TensorFormat | None = None,
        scale: float | None = None,
    ) -> None:
        self._shape_expr, self.dtype, self.format, self.scale = shape_expr, dtype, format, scale
        self._shape: Shape | None = None
        self._aliased: TensorDesc | None = None

    has_shape = property(lambda self: self._shape is not None)
    has_shape_expr = property(lambda self: self._shape_expr is not None)
    is_aliased = property(lambda self: self._aliased is not None)
    is_dynamic = property(lambda self: self.shape.is_dynamic)

    @property
    def shape_expr(self) -> ShapeExprs:
        if self._shape_expr is None:
            raise ValueError("this TensorDesc has no shape_expr. In an autotune function, use its shape")
        return self._shape_expr

    @shape_expr.setter
    def shape_expr(self, extents: Iterable[Extent]) -> None:
        self._shape_expr = ShapeExprs.from_tuple(extents)

    @property
    def shape(self) -> Shape:
        if self._shape is None:
            raise ValueError("this TensorDesc has no shape. In a register function, use its shape_expr")
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self.shape if self.has_shape else self.shape_expr)

    def numel(self) -> int:
        return self.shape.numel()

    def like(self) -> "TensorDesc":
        """Another of the same shape and type, which may then be changed."""
        return TensorDesc(self.shape_expr.from_tuple(self.shape_expr), self.dtype, self.format, self.scale)

    def aliased(self) -> "TensorDesc":
        """An output that shares this input's memory."""
        output = self.like()
        output._aliased = self
        return output

    def get_aliased(self) -> "TensorDesc | None":
        return self._aliased


def configured(tensor: DynamicPluginTensorDesc) -> TensorDesc:
    described = TensorDesc(None, tensor.desc.type, tensor.desc.format, tensor.desc.scale)
    described._shape = Shape(tensor)
    return described


class SizeTensorDesc(TensorDesc):
    """A scalar output, in which the plugin writes a dimension of its other outputs."""

    is_size_tensor = True

    def __init__(self, opt: Extent, upper_bound: Extent) -> None:
        super().__init__(ShapeExprs(0), DataType.INT32)
        self.opt, self.upper_bound = ShapeExpr(opt), ShapeExpr(upper_bound)
        self.index: int | None = None
        self._declared: ShapeExpr | None = None

    def expr(self) -> ShapeExpr:
        return SizeTensorShapeExpr(self)


class SizeTensorShapeExpr(ShapeExpr):
    def __init__(self, size_tensor_desc: SizeTensorDesc) -> None:
        super().__init__()
        self.is_size_tensor = True
        self._formula = lambda builder: declaration_of(size_tensor_desc)._build(builder)


def declaration_of(size: SizeTensorDesc) -> ShapeExpr:
    if size._declared is None:
        raise ValueError("a size tensor must be among the outputs that the register function returns")
    return size._declared


def size_tensor(opt: Extent, upper_bound: Extent) -> SizeTensorDesc:
    return SizeTensorDesc(opt, upper_bound)


def from_shape_expr(shape_expr: Iterable[Extent], dtype: DataType) -> TensorDesc:
    return TensorDesc(ShapeExprs.from_tuple(shape_expr), dtype)
