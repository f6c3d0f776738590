"""The networks of decoder_models.py in PyTorch at its fastest: FP16, merged projections, a static cache, and
torch.compile with its tuned matrix-vector kernels, replayed as one CUDA graph."""

from collections.abc import Callable

import torch
import torch._inductor.config
from torch import Tensor, nn
from torch.nn import functional

import peer_torch
from decoder_models import SIZES, Size

CACHE, POSITION = 256, 192


class Layer(nn.Module):
    def __init__(self, size: Size, batch: int, length: int) -> None:
        super().__init__()
        self.size, self.norms = size, nn.ModuleList(nn.RMSNorm(size.width, 1e-5) for _ in range(2))
        self.qkv = nn.Linear(size.width, (size.heads + 2 * size.kv_heads) * size.head, bias=False)
        self.out = nn.Linear(size.width, size.width, bias=False)
        self.gate, self.up = (nn.Linear(size.width, size.hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(size.hidden, size.width, bias=False)
        self.keys, self.values = (nn.Buffer(torch.zeros(batch, size.kv_heads, length, size.head)) for _ in range(2))

    def forward(self, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, mask: Tensor | None) -> Tensor:
        size = self.size
        heads = self.qkv(self.norms[0](x)).unflatten(2, (-1, size.head)).transpose(1, 2)
        q, k, v = heads.split([size.heads, size.kv_heads, size.kv_heads], 1)
        q, k = (each * cos + each.roll(size.head // 2, -1) * sin for each in (q, k))
        self.keys[:, :, positions], self.values[:, :, positions] = k, v
        seen = (k, v) if mask is None else (self.keys, self.values)
        attended = functional.scaled_dot_product_attention(q, *seen, mask, is_causal=mask is None, enable_gqa=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        normed = self.norms[1](x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Decoder(nn.Module):
    def __init__(self, size: Size, batch: int, length: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(size.vocabulary, size.width)
        self.layers = nn.ModuleList(Layer(size, batch, length) for _ in range(size.layers))
        self.norm, self.head = nn.RMSNorm(size.width, 1e-5), nn.Linear(size.width, size.vocabulary, bias=False)
        self.cos, self.sin = (nn.Buffer(torch.rand(length, size.head)) for _ in range(2))

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        mask = (torch.arange(CACHE, device="cuda") <= positions).view(1, 1, 1, -1) if len(positions) == 1 else None
        x, cos, sin = self.embedding(tokens), self.cos[positions], self.sin[positions]
        for layer in self.layers:
            x = layer(x, positions, cos, sin, mask)
        return self.head(self.norm(x))


def timer(size: str, batch: int, tokens: int) -> Callable[[float], float]:
    """Of one token in the middle of the cache, or of a whole prompt."""
    torch.set_grad_enabled(False)
    torch._inductor.config.coordinate_descent_tuning = batch * tokens == 1
    with torch.device("cuda"):
        net = torch.compile(Decoder(SIZES[size], batch, max(tokens, CACHE)).half(), dynamic=False)
        inputs = torch.ones(batch, tokens, dtype=torch.long), torch.arange(tokens) + (POSITION if tokens == 1 else 0)
    net(*inputs)
    return lambda seconds: peer_torch.median_ms(lambda: net(*inputs), seconds)
