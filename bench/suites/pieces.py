"""Small pieces of deployed networks, each a chance for one slow kernel to decide a whole model's time."""

import torch
from torch import nn
from torch.nn import functional as F

from suites.workload import Formula, Workload, between, formula, layer


def attention(heads: int, queries: int, keys: int, size: int, causal: bool = False) -> Workload:
    shapes = [(2, heads, count, size) for count in (queries, keys, keys)]
    return formula(lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=causal), *shapes)


WORKLOADS = {
    "group_norm": between(lambda: nn.GroupNorm(32, 320), 2, 320, 64, 64),
    "instance_norm_3d": between(lambda: nn.InstanceNorm3d(32, affine=True), 1, 32, 96, 96, 96),
    "squeeze_excite": between(lambda: Formula(lambda x: x * x.mean((2, 3), keepdim=True).sigmoid()), 1, 32, 320, 320),
    "sum_of_everything": formula(lambda x: x.mean(), (64, 1024, 512)),
    "softmax_of_a_vocabulary": formula(lambda x: x.softmax(-1), (4, 151936)),
    "argmax_over_classes": formula(lambda x: x.argmax(1), (1, 150, 512, 512)),
    "top_300": formula(lambda x: x.topk(300).values, (8, 672000)),
    "sort_rows": formula(lambda x: x.sort(descending=True).values, (4, 50257)),
    "running_sum": formula(lambda x: x.abs().float().cumsum(-1), (4, 240000)),
    "lstm": layer(lambda: nn.LSTM(256, 256, bidirectional=True), lambda net, x: net(x)[0], (200, 8, 256)),
    "conv_3d": Workload(
        lambda: nn.Sequential(nn.Conv3d(64, 64, 3, padding=1), nn.ReLU(), nn.Conv3d(64, 64, 3, padding=1)),
        ((1, 64, 32, 56, 56),),
    ),
    "transposed_conv": between(lambda: nn.ConvTranspose2d(128, 128, 4, 2, 1), 4, 128, 64, 64),
    "vocoder_upsampling": between(lambda: nn.ConvTranspose1d(256, 256, 16, 8, 4), 1, 256, 4000),
    "depthwise_5x5_stride_2": between(lambda: nn.Conv2d(192, 192, 5, 2, 2, groups=192), 32, 192, 80, 80),
    "reflect_padded_conv": between(lambda: nn.Conv2d(64, 64, 3, padding=1, padding_mode="reflect"), 1, 64, 512, 512),
    "bilinear_upsampling": between(lambda: nn.Upsample(scale_factor=4, mode="bilinear"), 1, 256, 64, 64),
    "warp": formula(
        lambda x, grid: F.grid_sample(x, grid.tanh(), align_corners=False), (1, 32, 544, 960), (1, 544, 960, 2)
    ),
    "attention_of_40": attention(8, 4096, 4096, 40),
    "attention_of_512": attention(1, 4096, 4096, 512),
    "causal_attention": attention(32, 4096, 4096, 128, causal=True),
    "one_query_many_keys": attention(8, 1, 32768, 128),
    "spectrogram": formula(
        lambda x: torch.stft(
            x.float(), 2048, 512, window=torch.hann_window(2048, device=x.device), return_complex=False
        ),
        (2, 441000),
    ),
}
