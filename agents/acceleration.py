"""Run the same update faster, compiled or replayed as a CUDA graph, in runs that are long enough to gain."""

import gc
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from icrl.settings.schema import PPOSettings, Settings

WARM_UPS = 3  # calls that run as they are, so that libraries have set themselves up before a capture
USUAL_INPUTS = 24  # of a network, for an estimate of its size before the task is known
COMPILED_FROM = 100_000  # the fewest gradient steps that repay compiling
COMPILED_MINIBATCH = 256  # on a smaller minibatch, calling compiled code costs more than it saves
CUDA_FROM = 2e10  # multiplications in a network's forward passes over a run: about ten seconds of one core's updates
CUDA_STEP_FROM = 2e6  # the same in one gradient step. Below it, launching the kernels takes as long as a core does.


def _weight_count(ppo: PPOSettings) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise((USUAL_INPUTS, *ppo.hidden)))


def repays_cuda(settings: Settings) -> bool:
    """Whether the run would be faster on a GPU."""
    ppo, weights = settings.ppo, _weight_count(settings.ppo)
    is_large = ppo.minibatch * weights >= CUDA_STEP_FROM and settings.steps * ppo.epochs * weights >= CUDA_FROM
    return settings.physics == "warp" or (is_large and settings.agent != "exact")


def compiles(settings: Settings) -> bool:
    """Whether the run's losses go through `torch.compile`."""
    ppo = settings.ppo
    if ppo.compile is not None:
        return ppo.compile
    is_long = settings.steps * ppo.epochs / ppo.minibatch >= COMPILED_FROM
    return settings.device == "cpu" and is_long and ppo.minibatch >= COMPILED_MINIBATCH


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function. Where there is no compiler, the result warns and runs the function as it is."""
    chosen = torch.compile(function, dynamic=False)

    def call(*arguments: Any) -> Any:
        nonlocal chosen
        try:
            return chosen(*arguments)
        except RuntimeError as error:
            result = function(*arguments)  # this raises again if the fault is the function's own
            chosen = function
            warnings.warn(f"torch.compile failed, so updates are slower: {str(error)[:200]}", stacklevel=2)
            return result

    return call


@cache
def _side_stream(device: int) -> torch.cuda.Stream:
    """All graphs share this stream. Torch hands out 32 in rotation, so a new one may be another agent's."""
    return torch.cuda.Stream(device)


class Graphed:
    """A function of tensors of fixed shapes, recorded once and then replayed. It may change other tensors in place."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function, self._stream = function, _side_stream(torch.cuda.current_device())
        self._calls: Counter[tuple[torch.Size, ...]] = Counter()
        self.graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, *arguments: Tensor) -> Tensor:
        shapes = tuple(argument.shape for argument in arguments)
        self._calls[shapes] += 1
        if self._calls[shapes] <= WARM_UPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self.function(*arguments)
            torch.cuda.current_stream().wait_stream(self._stream)
            return result.clone()
        if shapes not in self.graphs:
            graph, inputs = torch.cuda.CUDAGraph(), [argument.clone() for argument in arguments]
            gc.collect()  # a graph that is freed during a capture invalidates it
            # A capture only records, so the replay below is this call's one step.
            with torch.cuda.graph(graph, stream=self._stream):
                self.graphs[shapes] = graph, inputs, self.function(*inputs)
        graph, inputs, result = self.graphs[shapes]
        for recorded_input, argument in zip(inputs, arguments, strict=True):
            recorded_input.copy_(argument)
        graph.replay()
        return result.clone()
