"""Pieces of audio, video, point-cloud, graph and recommender models."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from suites.workload import Workload, between, formula, indices, layer


def log_mel(bank: nn.Module, audio: Tensor) -> Tensor:
    spectrum = torch.stft(
        audio.float(), 400, 160, window=torch.hann_window(400, device=audio.device), return_complex=False
    )
    return bank((spectrum.square().sum(-1) + 1).log().transpose(1, 2).to(audio.dtype))


def conformer_convolution() -> nn.Module:
    return nn.Sequential(
        nn.Conv1d(512, 1024, 1),
        nn.GLU(1),
        nn.Conv1d(512, 512, 31, padding=15, groups=512),
        nn.BatchNorm1d(512),
        nn.SiLU(),
        nn.Conv1d(512, 512, 1),
    )


def waveform_encoder() -> nn.Module:
    return nn.Sequential(
        nn.Conv1d(1, 512, 10, 5), nn.GroupNorm(512, 512), nn.GELU(), nn.Conv1d(512, 512, 3, 2), nn.GELU()
    )


def attentive_statistics(score: nn.Module, x: Tensor) -> Tensor:
    weights = score(x).softmax(2)
    mean = (weights * x).sum(2)
    return torch.cat([mean, ((weights * x * x).sum(2) - mean * mean).clamp(min=1e-4).sqrt()], 1)


def temporal_shift(conv: nn.Module, x: Tensor) -> Tensor:
    clips = x.view(4, 8, 256, 56, 56)
    earlier, later = F.pad(clips[:, 1:, :32], (0,) * 7 + (1,)), F.pad(clips[:, :-1, 32:64], (0,) * 6 + (1, 0))
    return conv(torch.cat([earlier, later, clips[:, :, 64:]], 2).view_as(x))


def correlation(a: Tensor, b: Tensor) -> Tensor:
    volume = a.flatten(2).transpose(1, 2) @ b.flatten(2) / 16
    return F.avg_pool2d(volume.view(-1, 1, *b.shape[2:]), 2)


def linear_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k = q.relu(), k.relu() / 128
    return q @ (k.transpose(2, 3) @ v) / ((q * k.sum(2, keepdim=True)).sum(3, keepdim=True) + 1)


def nearest_distances(points: Tensor) -> Tensor:
    lengths = points.square().sum(2, keepdim=True)
    return (2 * points @ points.transpose(1, 2) - lengths - lengths.transpose(1, 2)).topk(20).values


def edge_convolution(mix: nn.Module, x: Tensor, neighbours: Tensor) -> Tensor:
    own = x[:, None].expand(-1, neighbours.shape[1], -1)
    return mix(torch.cat([x[neighbours] - own, own], 2)).relu().amax(1)


def added_up(messages: Tensor, targets: Tensor, nodes: int) -> Tensor:
    return messages.new_zeros(nodes, messages.shape[1]).scatter_add(0, targets[:, None].expand_as(messages), messages)


def edge_softmax(scores: Tensor, targets: Tensor) -> Tensor:
    weights = scores.float().exp()
    return weights / added_up(weights, targets, 50_000)[targets]


WORKLOADS = {
    "log_mel": layer(lambda: nn.Linear(201, 80), log_mel, (8, 480_000)),
    "conformer_convolution": Workload(conformer_convolution, ((16, 512, 750),)),
    "waveform_encoder": Workload(waveform_encoder, ((4, 1, 160_000),)),
    "streaming_gru": layer(lambda: nn.GRU(256, 384, 2), lambda net, x: net(x)[0], (300, 1, 256)),
    "attentive_statistics": layer(lambda: nn.Conv1d(1536, 1536, 1), attentive_statistics, (32, 1536, 300)),
    "temporal_shift": layer(lambda: nn.Conv2d(256, 64, 1), temporal_shift, (32, 256, 56, 56)),
    "depthwise_3d": between(lambda: nn.Conv3d(96, 96, 3, padding=1, groups=96), 4, 96, 16, 28, 28),
    "space_then_time": between(
        lambda: nn.Sequential(
            nn.Conv3d(64, 144, (1, 3, 3), padding=(0, 1, 1)),
            nn.ReLU(),
            nn.Conv3d(144, 64, (3, 1, 1), padding=(1, 0, 0)),
        ),
        2,
        64,
        16,
        56,
        56,
    ),
    "correlation_volume": formula(correlation, (1, 256, 56, 128), (1, 256, 56, 128)),
    "linear_attention": formula(linear_attention, *[(1, 8, 16384, 32)] * 3),
    "pixel_shuffle": between(
        lambda: nn.Sequential(nn.Conv2d(64, 256, 3, padding=1), nn.PixelShuffle(2)), 1, 64, 270, 480
    ),
    "nearest_neighbours": formula(nearest_distances, (16, 1024, 3)),
    "edge_convolution": layer(lambda: nn.Linear(128, 64), edge_convolution, (16384, 64), indices(16384, 16384, 20)),
    "global_point_feature": layer(
        lambda: nn.Conv1d(128, 1024, 1), lambda conv, x: conv(x).relu().amax(2), (32, 128, 2048)
    ),
    "pillars_to_canvas": formula(
        lambda x, cells: added_up(x, cells, 214_272), (120_000, 64), indices(214_272, 120_000)
    ),
    "message_passing": formula(
        lambda x, sources, targets: added_up(x[sources], targets, 50_000),
        (50_000, 128),
        *[indices(50_000, 500_000)] * 2,
    ),
    "edge_softmax": formula(edge_softmax, (500_000, 8), indices(50_000, 500_000)),
    "embedding_bags": layer(
        lambda: nn.Embedding(200_000, 128), lambda table, ids: table(ids).sum(1), indices(200_000, 8192, 50)
    ),
    "feature_interactions": formula(lambda x: (x @ x.transpose(1, 2)).tril(-1).flatten(1), (16384, 27, 128)),
    "retrieval": layer(
        lambda: nn.Linear(64, 500_000, bias=False), lambda items, x: items(x).topk(100).values, (32, 64)
    ),
}
