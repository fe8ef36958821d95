"""Choose the device and the threads that the networks train on."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from icrl.agents.acceleration import repays_cuda
from icrl.core.errors import InputError, InputWarning
from icrl.core.processes import default_threads
from icrl.settings.resolve import changed
from icrl.settings.schema import Settings


@contextmanager
def one_math_thread() -> Iterator[None]:
    """Hold torch and NumPy to one thread. Small networks gain nothing from more, which slow the physics."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(before)


def on_this_machine(settings: Settings) -> Settings:
    """Return the settings with the device and the number of threads decided."""
    return changed(settings, {"device": _device(settings), "threads": settings.threads or default_threads()})


def _device(settings: Settings) -> str:
    if settings.device == "auto" and torch.cuda.is_available() and repays_cuda(settings):
        return "cuda"
    if settings.device == "auto":
        why = "the run is too small to gain from a GPU" if torch.cuda.is_available() else "torch finds no GPU"
        message = f"Device 'auto' takes the CPU, since {why}."
        if settings.physics == "warp":
            message += f" MuJoCo Warp is very slow there, and the run has {settings.steps:,} steps."
        warnings.warn(message, InputWarning, stacklevel=2)
        return "cpu"
    if (settings.device, settings.physics) == ("cpu", "warp"):
        warnings.warn("MuJoCo Warp is very slow on the CPU. Give --device cuda.", InputWarning, stacklevel=2)
    if settings.device == "cuda" and not torch.cuda.is_available():
        fix = "It is a CPU build: run `make install TORCH=cuda`"
        if build := torch.version.cuda:
            # Warp's wheels are built for CUDA 13, whatever torch is built for.
            needs_cuda_13 = int(build.partition(".")[0]) >= 13 or settings.physics == "warp"
            gpu = "a Turing GPU or newer, with driver R580" if needs_cuda_13 else "a GPU, with driver R525"
            fix = f"It is built for CUDA {build}: check that `nvidia-smi` shows {gpu} or later"
        raise InputError(
            f"device 'cuda' needs a GPU, and torch {torch.__version__} finds none. {fix}, or use --device cpu."
        )
    return settings.device
