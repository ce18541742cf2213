"""Choosing a device, and asking what it is good at."""

import ctypes
import platform
from functools import cache

import torch

from bench.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    if name.lower() == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.lower().partition(":")
    if kind not in ("cpu", "cuda", "mps") or not (index == "" or index.isdecimal()):
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda, cuda:N, mps or all.")
    if int(index or 0) >= (count := torch.get_device_module(kind).device_count()):
        raise InputError(f"There is no device {name!r}: PyTorch sees {count} of type {kind} here.")
    return torch.device("cpu") if kind == "cpu" else torch.device(kind, int(index or 0))


def choose_devices(names: str, workers: int | None) -> list[torch.device]:
    """The device of each worker. By default each device has one; more take turns."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if names.lower() == "all" else None
    listed = names.strip().rstrip(",").split(",") if gpus is None else gpus or ["cpu"]
    devices = [choose_device(name.strip()) for name in listed]
    if workers and workers < len(devices):
        raise InputError(f"--workers {workers} would leave some of the {len(devices)} devices idle.")
    return [devices[number % len(devices)] for number in range(workers or len(devices))]


@cache
def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name}, threads: {torch.get_num_threads()}" if device.type == "cpu" else f"{name}, MPS"


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def synchronize(device: torch.device) -> None:
    torch.get_device_module(device).synchronize()


def tune(device: torch.device) -> None:
    """Process-wide settings for training. They are made when work starts, never on import."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    elif platform.libc_ver()[0] == "glibc":
        # By default malloc returns large blocks to the kernel, and every step faults them in again.
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 1 << 27)
        libc.mallopt(trim_threshold, 1 << 30)
        # What the last task left is of other sizes, and would only add to this one's.
        libc.malloc_trim(0)
