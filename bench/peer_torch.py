"""PyTorch at its fastest on a GPU: torch.compile with frozen FP16 weights, channels-last, replayed as a CUDA graph."""

import statistics
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import torch
import torch._inductor.config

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


def compiled(case: Case) -> Callable[[float], float]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(2)  # Many peers prepare at once.
    torch._inductor.config.freezing = True
    net = networks.build(case.network).cuda().half().to(memory_format=torch.channels_last)
    inputs = [value.cuda() for value in networks.example_inputs(case).values()]
    inputs = [v.half() if v.is_floating_point() else v for v in inputs]
    inputs = [v.contiguous(memory_format=torch.channels_last) if v.dim() == 4 else v for v in inputs]
    model = torch.compile(net, dynamic=False)
    with torch.no_grad():
        model(*inputs)
    torch.cuda.synchronize()

    def timer(seconds: float) -> float:
        """The better of cuDNN's heuristics and its search, which runs only now that the GPU is quiet."""
        heuristic = median_ms(lambda: model(*inputs), seconds)
        torch.backends.cudnn.benchmark = True
        with ThreadPoolExecutor(1) as pool:  # PyTorch remembers cuDNN's choices for each thread.
            return min(heuristic, pool.submit(median_ms, lambda: model(*inputs), seconds).result())

    return timer
