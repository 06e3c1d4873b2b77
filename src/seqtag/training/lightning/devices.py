"""The accelerator, the precision and the ranks of a run."""

import os
from typing import Any

import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy

from seqtag.training.config.schema import TrainerConfig


def get_accelerator(config: TrainerConfig) -> str:
    """Return the accelerator. Unlike in Lightning, `auto` is never MPS, on which seqtag is untested.

    Args:
        config: The `trainer` section of a run's config.
    """
    accelerator = str(config.lightning["accelerator"])
    if accelerator != "auto":
        return accelerator
    return "cuda" if torch.cuda.is_available() else "cpu"


def uses_gpu(config: TrainerConfig) -> bool:
    """Return whether the run trains on CUDA devices.

    Args:
        config: The `trainer` section of a run's config.
    """
    return get_accelerator(config) in ("cuda", "gpu") and torch.cuda.is_available()


def get_device_indices(config: TrainerConfig) -> list[int]:
    """Return the indices of the local devices that the run uses. Each CPU process counts as one.

    Args:
        config: The `trainer` section of a run's config.
    """
    if is_distributed_process():
        device_count = int(os.environ["LOCAL_WORLD_SIZE"])
        if not isinstance(config.devices, list) or len(config.devices) != device_count:
            return list(range(device_count))
    if isinstance(config.devices, list):
        return config.devices
    if config.devices == "auto":
        return list(range(torch.cuda.device_count() if uses_gpu(config) else 1))
    return list(range(config.devices))


def get_inference_device(config: TrainerConfig) -> str:
    """Return the device on which this process tags outside training.

    Args:
        config: The `trainer` section of a run's config.
    """
    local_rank = int(os.environ["LOCAL_RANK"]) if is_distributed_process() else 0
    return f"cuda:{get_device_indices(config)[local_rank]}" if uses_gpu(config) else "cpu"


def describe_devices(config: TrainerConfig) -> str:
    """Return a line that names the local devices of the run and its precision.

    Args:
        config: The `trainer` section of a run's config.
    """
    indices = get_device_indices(config)
    if uses_gpu(config):
        names = ", ".join(f"cuda:{index} ({torch.cuda.get_device_properties(index).name})" for index in indices)
    else:
        names = get_accelerator(config) + (f" ({len(indices)} processes)" if len(indices) > 1 else "")
    return f"Device: {names}. Precision: {get_precision(config)}."


def is_distributed_process() -> bool:
    """Return whether torchrun or `fit_in_workers` started this process as a member of a process group."""
    return TorchElasticEnvironment.detect()


def is_first_rank() -> bool:
    """Return whether this process writes the run's results."""
    return not is_distributed_process() or os.environ["RANK"] == "0"


def get_device_arguments(config: TrainerConfig) -> dict[str, Any]:
    """Return the Trainer arguments for the devices, the precision and the strategy.

    Args:
        config: The `trainer` section of a run's config.
    """
    devices = get_device_indices(config)
    arguments: dict[str, Any] = {
        "accelerator": get_accelerator(config),
        "devices": devices if uses_gpu(config) else len(devices),
        "precision": get_precision(config),
        # Inside a Slurm or MPI job, Lightning would otherwise treat the job's other tasks as ranks of this run.
        "plugins": [TorchElasticEnvironment() if is_distributed_process() else LightningEnvironment()],
    }
    if is_distributed_process():
        arguments["num_nodes"] = int(os.environ["WORLD_SIZE"]) // len(devices)
        # A transformer's pooler gets no gradient, and the frozen vectors are a large buffer that never changes.
        arguments["strategy"] = DDPStrategy(find_unused_parameters=True, broadcast_buffers=False)
    return arguments


def get_precision(config: TrainerConfig) -> str | int:
    """Return `trainer.precision`, or by default the fastest precision that the device supports.

    Args:
        config: The `trainer` section of a run's config.
    """
    if config.precision is not None:
        return config.precision
    if uses_gpu(config):
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    # bf16 is faster only on a CPU that has instructions for it.
    return "bf16-mixed" if get_accelerator(config) == "cpu" and torch.cpu._is_avx512_bf16_supported() else "32-true"
