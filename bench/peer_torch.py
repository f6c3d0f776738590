"""PyTorch at its fastest on a GPU: torch.compile with frozen FP16 weights, channels-last, replayed as a CUDA graph."""

import statistics
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import torch
import torch._inductor.config
from torch import Tensor, nn

import networks
from cases import Case


def replay_ms(graph: torch.cuda.CUDAGraph, count: int) -> list[float]:
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return [a.elapsed_time(b) for a, b in pairwise(marks)]


def median_ms(run: Callable[[], object], seconds: float) -> float:
    """As ingotexec times a run: back-to-back replays between events, after a warm-up of a sixth as long."""
    with torch.no_grad():
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                run()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run()
    count = max(6, round(1000 * seconds / min(replay_ms(graph, 3))))
    return statistics.median(replay_ms(graph, count + count // 6)[count // 6 :])


def as_peer(
    net: nn.Module, inputs: Iterable[Tensor], half: bool, channels_last: bool
) -> tuple[nn.Module, list[Tensor]]:
    values = [(value.half() if half and value.is_floating_point() else value).cuda() for value in inputs]
    net = (net.half() if half else net).cuda()
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(values[0].dim())
    if channels_last and layout:
        net, values[0] = net.to(memory_format=layout), values[0].contiguous(memory_format=layout)
    return net, values


def compiled(case: Case) -> Callable[[float], float]:
    return timer_of_compiled(networks.build(case.network), networks.example_inputs(case).values(), True)


def timer_of_compiled(net: nn.Module, given: Iterable[Tensor], half: bool) -> Callable[[float], float]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(2)  # Many peers prepare at once.
    torch.backends.cuda.matmul.allow_tf32 = True
    torch._inductor.config.freezing = True
    net, inputs = as_peer(net, given, half, True)
    model = torch.compile(net, dynamic=False)
    with torch.no_grad():
        model(*inputs)
        model(*inputs)  # A network that keeps something from its first call is compiled again.
    torch.cuda.synchronize()

    def timer(seconds: float) -> float:
        """The better of cuDNN's heuristics and its search, which runs only now that the GPU is quiet."""
        heuristic = median_ms(lambda: model(*inputs), seconds)
        torch.backends.cudnn.benchmark = True
        with ThreadPoolExecutor(1) as pool:  # PyTorch remembers cuDNN's choices for each thread.
            return min(heuristic, pool.submit(median_ms, lambda: model(*inputs), seconds).result())

    return timer
