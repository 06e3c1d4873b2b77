"""Hydra's launchers and sweepers, configured by the files in `conf/sweep/`."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from hydra import compose
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from seqtag.core.config_directory import CONFIG_DIRECTORY
from seqtag.core.errors import SeqtagError, import_extra
from seqtag.models.embedders.config import TransformerConfig
from seqtag.training.config.schema import RunConfig, TrainerConfig
from seqtag.training.config.source import initialize_hydra
from seqtag.training.lightning.devices import get_device_indices, uses_gpu

# The module and the extra of each plugin.
_PLUGINS = {
    "joblib": ("hydra_joblib_launcher", "joblib"),
    "optuna": ("hydra_optuna_sweeper", "optuna"),
    "submitit_local": ("hydra_submitit_launcher", "submitit"),
    "submitit_slurm": ("hydra_submitit_launcher", "submitit"),
}
_LOCAL_PARALLEL_LAUNCHERS = ("joblib", "submitit_local")
# With a fixed seed, the same command samples the same trials, and reuses those that are finished.
_SAMPLER_SEED = 1
# The step of a model without a transformer is limited by its Python process, and leaves most of a GPU idle.
_MAX_JOBS_PER_GPU = 4
_GPU_BYTES_PER_JOB = 4 << 30


@dataclass(frozen=True)
class LaunchConfig:
    """The validated Hydra settings of a sweep.

    Attributes:
        arguments: The overrides under `hydra`.
        launcher: The choice of `hydra/launcher`.
        sweeper: The choice of `hydra/sweeper`.
        max_job_count: `hydra.launcher.n_jobs`, where -1 means as many as the devices allow.
        trial_batch_size: `hydra.sweeper.n_jobs`, where -1 means the default of `get_trial_batch_size`.
    """

    arguments: list[str]
    launcher: str
    sweeper: str
    max_job_count: int
    trial_batch_size: int

    def get_concurrency(self, job_count: int, configs: Sequence[RunConfig]) -> int:
        """Return the number of jobs that train on this machine at the same time.

        Args:
            job_count: The number of jobs to launch.
            configs: The configs that those jobs can have.
        """
        if self.launcher not in _LOCAL_PARALLEL_LAUNCHERS:
            return 1
        if self.max_job_count > 0:
            return min(job_count, self.max_job_count)
        if gpu_configs := [config for config in configs if uses_gpu(config.trainer)]:
            capacity = min(_count_device_groups(config.trainer) * _count_jobs_per_gpu(config) for config in gpu_configs)
            return min(job_count, capacity)
        if self.launcher == "submitit_local":
            return job_count
        return min(job_count, _count_device_groups(configs[0].trainer))

    def get_trial_batch_size(self, trainer_config: TrainerConfig) -> int:
        """Return the number of trials that the sweeper samples together, and that the launcher runs in parallel.

        The default uses every GPU but does not share one, because a trial learns nothing from the others of its batch.

        Args:
            trainer_config: The `trainer` section of a trial.
        """
        if self.trial_batch_size > 0:
            return self.trial_batch_size
        if self.max_job_count > 0:
            return self.max_job_count
        is_parallel = self.launcher in _LOCAL_PARALLEL_LAUNCHERS and uses_gpu(trainer_config)
        return _count_device_groups(trainer_config) if is_parallel else 1

    def launch_jobs(
        self, task_function: Callable[[Any], float], sweeps: Sequence[str], sweep_directory: Path, concurrency: int
    ) -> None:
        """Run a Hydra multirun.

        Args:
            task_function: Receives the Hydra config of each job, and returns its objective value.
            sweeps: The overrides that the sweeper expands, and any further settings of the sweeper.
            sweep_directory: Hydra writes its own files into the `hydra` subdirectory.
            concurrency: The number of joblib workers.
        """
        hydra_directory = QuotedString(str(sweep_directory / "hydra").replace("${", r"\${"), Quote.single)
        arguments = [*self.arguments, f"hydra.sweep.dir={hydra_directory.with_quotes()}"]
        if self.launcher == "joblib":
            arguments.append(f"hydra.launcher.n_jobs={concurrency}")
        if self.launcher == "submitit_local" and torch.cuda.is_available():
            arguments.append(_build_gpu_setup_override())
        with initialize_hydra(CONFIG_DIRECTORY / "sweep"):
            hydra = GlobalHydra.instance().hydra
            assert hydra is not None
            hydra.multirun("config", task_function, [*arguments, *sweeps], with_log_configuration=False)


def compose_launch_config(overrides: Sequence[Override]) -> LaunchConfig:
    """Validate the overrides under `hydra`, and add the bundled defaults of the selected plugins.

    Args:
        overrides: The overrides whose keys start with `hydra.` or `hydra/`.
    """
    arguments = []
    for override in overrides:
        key = override.key_or_group
        if override.is_sweep_override():
            raise SeqtagError(f"{key} takes one value.")
        if key.startswith(("hydra.sweep.", "hydra.run.", "hydra.sweeper.params")):
            raise SeqtagError(f"Remove {key}. Give run_dir, and each range as KEY=VALUES.")
        arguments.append(str(override.input_line))
        if key in ("hydra/launcher", "hydra/sweeper") and (plugin := _PLUGINS.get(str(override.value()))):
            import_extra(f"hydra_plugins.{plugin[0]}", plugin[1])
            arguments.append(f"+plugin@{key.replace('/', '.')}={override.value()}")
    try:
        with initialize_hydra(CONFIG_DIRECTORY / "sweep"):
            config = compose("config", arguments, return_hydra_config=True).hydra
    except (HydraException, OmegaConfBaseException) as error:
        cause = str(error) or str(error.__cause__)
        raise SeqtagError(f"Cannot compose the settings under hydra: {cause.splitlines()[0]}") from None
    if "seed" in (config.sweeper.get("sampler") or {}):  # The grid sampler has none.
        arguments.insert(0, f"hydra.sweeper.sampler.seed={_SAMPLER_SEED}")
    choices = config.runtime.choices
    if choices["hydra/launcher"] == "submitit_local" and config.launcher.gpus_per_node is not None:
        raise SeqtagError(
            "Remove hydra.launcher.gpus_per_node: submitit_local would give the same GPUs to every job. "
            "Jobs divide this process's GPUs, and trainer.devices sets the number for each."
        )
    return LaunchConfig(
        arguments=arguments,
        launcher=choices["hydra/launcher"],
        sweeper=choices["hydra/sweeper"],
        max_job_count=config.launcher.get("n_jobs", -1),
        trial_batch_size=config.sweeper.get("n_jobs", 1),
    )


def _count_device_groups(trainer_config: TrainerConfig) -> int:
    """Return the number of jobs that can run with devices of their own. A CPU core counts as a device."""
    if uses_gpu(trainer_config) and isinstance(trainer_config.devices, list):
        return 1
    device_count = torch.cuda.device_count() if uses_gpu(trainer_config) else torch.get_num_threads()
    return max(device_count // len(get_device_indices(trainer_config)), 1)


def _count_jobs_per_gpu(config: RunConfig) -> int:
    """Return the number of jobs like `config` that share a GPU. Each needs memory and a CPU core."""
    if isinstance(config.embedder, TransformerConfig) or len(get_device_indices(config.trainer)) > 1:
        return 1
    memory = min(torch.cuda.get_device_properties(index).total_memory for index in range(torch.cuda.device_count()))
    core_count = torch.get_num_threads() // _count_device_groups(config.trainer)
    return max(min(_MAX_JOBS_PER_GPU, int(memory) // _GPU_BYTES_PER_JOB, core_count), 1)


def _build_gpu_setup_override() -> str:
    """Return the override that restores this process's `CUDA_VISIBLE_DEVICES`, which submitit empties for a job.

    The shell restores it before Python starts, because CUDA reads it only once, possibly during an import.
    """
    value = os.environ.get("CUDA_VISIBLE_DEVICES")
    command = "unset CUDA_VISIBLE_DEVICES" if value is None else f"export CUDA_VISIBLE_DEVICES={shlex.quote(value)}"
    return f"+hydra.launcher.setup=[{QuotedString(command, Quote.double).with_quotes()}]"
