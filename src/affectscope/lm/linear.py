"""Matrix products with frozen weights, by the fastest route that the device has."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}
PLAIN_LINEAR = nn.Linear, Conv1D
"""Their subclasses may compute anything."""
MIXER = re.compile(r"attn|attention|mixer|mamba|conv", re.IGNORECASE)
"""Names of the parts of a layer that look at other positions."""


def _has_onednn(weight: Tensor) -> bool:
    if weight.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    return weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()


def usable_precision(setting: str, device: str) -> str:
    """`auto` is bf16 where the device has instructions for it. Elsewhere that is the slower."""
    if setting != "auto":
        return setting
    if device.startswith("cuda"):
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"


class FrozenLinear:
    """`x @ weight.T + bias` in the weight's precision, with gradients for `x` alone.

    On x86 processors it calls oneDNN. `torch.nn.Linear` calls MKL, which leaves AVX-512 unused on
    AMD. With `pack`, a second copy of the weights is laid out for oneDNN once and for all.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None, pack: bool = True) -> None:
        self.weight, self.bias, self.dtype = weight.detach(), bias, weight.dtype
        self._packed, self._pack = None, pack
        if _has_onednn(weight):
            plain = self.weight.contiguous()
            self._packed = torch.ops.mkldnn._reorder_linear_weight(plain) if pack else plain

    @cached_property
    def transposed(self) -> "FrozenLinear":
        return FrozenLinear(self.weight.T)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if self._packed is None or (x.requires_grad and not self._pack):
            return functional.linear(x, self.weight, self.bias)
        if x.requires_grad:
            return _PackedProduct.apply(x, self)
        return torch.ops.mkldnn._linear_pointwise(x, self._packed, self.bias, "none", [], "")

    def gating(self, x: Tensor, other: "FrozenLinear") -> Tensor:
        """`silu(self(x)) * other(x)`, with no pass over memory but the products' own."""
        if self._packed is None or x.requires_grad:
            return functional.silu(self(x)) * other(x)
        x, product = x.to(self.dtype), torch.ops.mkldnn._linear_pointwise
        gate = product(x, self._packed, self.bias, "swish", [], "")
        return product.binary(x, gate, other._packed, other.bias, "mul")

    def then_gelu(self, x: Tensor, approximate: str) -> Tensor:
        """The product and GELU in one pass over memory, where no gradient is needed."""
        x = x.to(self.dtype)
        if self._packed is not None and not x.requires_grad:
            product = torch.ops.mkldnn._linear_pointwise
            return product(x, self._packed, self.bias, "gelu", [], approximate)
        if (
            x.is_cuda
            and x.dtype == torch.bfloat16
            and self.bias is not None
            and not x.requires_grad
        ):
            # cuBLAS has only the tanh form, which is within 0.0005 of the exact one.
            return torch._addmm_activation(self.bias, x, self.weight.T, use_gelu=True)
        return functional.gelu(self(x), approximate=approximate)


class _Widened(FrozenLinear):
    """In fp32, from narrower weights that are widened for the moment."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias, self.dtype, self._packed = weight, bias, torch.float32, None

    def __call__(self, x: Tensor) -> Tensor:
        return FrozenLinear(self.weight.float(), self.bias, pack=False)(x)


@dataclass(frozen=True)
class Products:
    """How a model's layers multiply."""

    dtype: torch.dtype = torch.float32
    pack: bool = True
    """There is room for copies of the weights."""

    @property
    def rough(self) -> bool:
        return self.dtype != torch.float32

    def __call__(self, weight: Tensor | nn.Linear, bias: Tensor | None = None) -> FrozenLinear:
        if isinstance(weight, nn.Linear):
            return self(weight.weight, weight.bias)
        bias = None if bias is None else bias.to(self.dtype)
        if weight.dtype.itemsize < self.dtype.itemsize:
            return _Widened(weight, bias)
        return FrozenLinear(weight.to(self.dtype), bias, self.pack)


IN_PLACE = Products(pack=False)
"""The weights stay in their mapped file, which a packed copy would double."""


class _PackedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, linear: FrozenLinear) -> Tensor:
        ctx.linear = linear
        return linear(x.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.linear.transposed(gradient.contiguous()), None


class _PackedLinear(nn.Module):
    def __init__(self, product: FrozenLinear, widen: bool) -> None:
        super().__init__()
        self.product, self.widen = product, widen
        self.weight, self.bias = product.weight, product.bias  # some models read them

    def forward(self, x: Tensor) -> Tensor:
        output = self.product(x.contiguous())
        return output.float() if self.widen else output


def matrix_of(module: nn.Module) -> Tensor | None:
    """The weights [outputs, inputs] of a linear layer. GPT-2's are stored transposed."""
    if isinstance(module, Conv1D):
        return module.weight.T
    return module.weight if isinstance(module, nn.Linear) else None


def accelerate(model: nn.Module, products: Products = IN_PLACE, width: int = 0) -> nn.Module:
    """Freeze a model that is already on its device, and swap its linear layers in place.

    They return fp32, but for those that feed the `width` neurons of a layer.
    """
    model.eval().requires_grad_(False)
    for path, parent in list(model.named_modules()):
        children: list[tuple[str, Any]] = list(parent.named_children())
        for name, child in children:
            if type(child) in PLAIN_LINEAR and (matrix := matrix_of(child)) is not None:
                feeds = len(matrix) in (width, 2 * width) and not MIXER.search(f"{path}.{name}")
                setattr(parent, name, _PackedLinear(products(matrix, child.bias), not feeds))
            elif type(child).__name__ == "NewGELUActivation":
                setattr(parent, name, nn.GELU(approximate="tanh"))
    return model
