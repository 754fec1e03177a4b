"""Argument checks shared by the public operations. Kernels trust whatever has passed them."""

import torch
from torch import Tensor


def check_tensor(name: str, tensor: Tensor, shape: tuple[int | str, ...], dtype: torch.dtype = torch.float32) -> None:
    """Raise ValueError unless the tensor has this type and shape, in which a letter stands for any size."""
    fits = tensor.ndim == len(shape) and all(
        isinstance(wanted, str) or wanted == size for wanted, size in zip(shape, tensor.shape, strict=True)
    )
    if not fits or tensor.dtype != dtype:
        wanted = ", ".join(map(str, shape))
        raise ValueError(f"{name} must be {dtype} of shape ({wanted}), not {tensor.dtype} of {tuple(tensor.shape)}")


def check_same_device(first: Tensor, second: Tensor) -> None:
    """Raise ValueError unless both tensors are on one device."""
    if first.device != second.device:
        raise ValueError(f"the tensors are on {first.device} and {second.device}; move them to one device")


def uses_cuda_kernels(tensor: Tensor) -> bool:
    """The one place where an operation picks the CUDA kernel or its CPU twin."""
    if not (tensor.is_cuda or tensor.is_cpu):
        raise ValueError(f"pcctool's operations run on cpu or cuda tensors, not on {tensor.device}")
    return tensor.is_cuda
