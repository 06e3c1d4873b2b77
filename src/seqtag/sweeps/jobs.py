"""The execution of one job of a sweep, in the process that its launcher provides."""

import logging
import os
import shutil
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from seqtag.core.errors import SeqtagError
from seqtag.core.files import TEMPORARY_PREFIX, write_file_atomically
from seqtag.metrics.scores import get_ranking_score
from seqtag.sweeps.entries import check_point_inputs
from seqtag.sweeps.points import Point
from seqtag.sweeps.sweep_directory import ERROR_FILE, format_overrides, read_entries
from seqtag.training.config.schema import TrainerConfig
from seqtag.training.fingerprints import INPUTS_FILE, compute_fingerprints
from seqtag.training.lightning.devices import get_device_indices, uses_gpu
from seqtag.training.resource_cache import ResourceCache
from seqtag.training.run import train_from_config
from seqtag.training.run_directory import METRICS_FILE, lock_directory

log = logging.getLogger(__name__)

Job = list[tuple[int, Point]]
"""Points that differ only in the decoder, each with its run number."""


def is_run_finished(sweep_directory: Path, run_number: int) -> bool:
    """Return whether a run has written its metrics.

    Args:
        sweep_directory: The sweep directory.
        run_number: The name of the run's subdirectory.
    """
    return (sweep_directory / str(run_number) / METRICS_FILE).is_file()


@dataclass(frozen=True)
class JobContext:
    """The state that the jobs of a sweep share. It is pickled to worker processes.

    Attributes:
        sweep_directory: The parent of the run directories.
        cache: The corpora and vectors.
        concurrency: The number of jobs that run on one machine at the same time.
        thread_count: The number of threads that those jobs divide.
        registrations: The user's components, from `export_registrations`. Empty if jobs run in this process.
    """

    sweep_directory: Path
    cache: ResourceCache
    concurrency: int
    thread_count: int
    registrations: bytes

    def run_job(self, job: Job) -> float:
        """Run the points of a job in order. Return the last point's dev F1, or NaN after a failure.

        Args:
            job: The points, which share one training.
        """
        dev_f1 = float("nan")
        for index, (run_number, point) in enumerate(job):
            try:
                dev_f1 = self._run_point(run_number, point)
            except Exception as error:
                # The remaining points would repeat the same training, and fail in the same way.
                self.record_failure([number for number, _ in job[index:]], error)
                return float("nan")
        return dev_f1

    def record_failure(self, run_numbers: Sequence[int], error: Exception) -> None:
        """Log an error, and write it to `error.txt` in each run directory.

        Args:
            run_numbers: The runs that failed.
            error: The cause. A traceback is included unless it is a `SeqtagError`.
        """
        is_user_error = isinstance(error, SeqtagError)
        text = str(error) if is_user_error else f"{error!r}\n\n{''.join(traceback.format_exception(error))}"
        for run_number in run_numbers:
            log.error("Run %d failed: %s", run_number, text.partition("\n")[0])
            with suppress(OSError):  # The disk may be the cause.
                write_file_atomically(self.sweep_directory / str(run_number) / ERROR_FILE, text + "\n")

    def _run_point(self, run_number: int, point: Point) -> float:
        run_directory = self.sweep_directory / str(run_number)
        log.info("\nRun %d: %s", run_number, format_overrides(point.overrides))
        (run_directory / ERROR_FILE).unlink(missing_ok=True)
        expected = read_entries(self.sweep_directory)[run_number].fingerprints
        check_point_inputs(self.sweep_directory, point, expected, compute_fingerprints(point.run_config, self.cache))
        self._copy_shared_training(run_number)
        with self._allocate_devices(point.run_config.trainer) as trainer_values:
            config = point.config | {"run_dir": str(run_directory), "trainer": point.config["trainer"] | trainer_values}
            return get_ranking_score(train_from_config(config, self.cache, allow_resume=True).metrics)

    def _copy_shared_training(self, run_number: int) -> None:
        """Copy the checkpoints and logs of a finished run that differs only in the decoder."""
        entries = read_entries(self.sweep_directory)
        run_directory = self.sweep_directory / str(run_number)
        for other_number, entry in enumerate(entries):
            source = self.sweep_directory / str(other_number)
            if entry.training != entries[run_number].training or not is_run_finished(
                self.sweep_directory, other_number
            ):
                continue
            if (source / "checkpoints").is_dir() and not (run_directory / "checkpoints").exists():
                with lock_directory(run_directory):
                    inputs = (source / INPUTS_FILE).read_text(encoding="utf-8")
                    write_file_atomically(run_directory / INPUTS_FILE, inputs)
                    for name, copy_file in (("logs", shutil.copyfile), ("checkpoints", _link_file)):
                        if (source / name).is_dir() and not (run_directory / name).exists():
                            temporary_path = run_directory / (TEMPORARY_PREFIX + name)
                            shutil.copytree(source / name, temporary_path, copy_function=copy_file)
                            temporary_path.replace(run_directory / name)

    @contextmanager
    def _allocate_devices(self, trainer_config: TrainerConfig) -> Iterator[dict[str, Any]]:
        """Limit this job's threads, and yield the `trainer` values that spread the jobs evenly over the GPUs."""
        if self.concurrency == 1:
            yield {}
            return
        torch.set_num_threads(max(self.thread_count // self.concurrency, 1))
        with self._acquire_slot() as slot:
            trainer_values: dict[str, Any] = {"enable_progress_bar": False}
            if uses_gpu(trainer_config) and not isinstance(trainer_config.devices, list):
                device_count = len(get_device_indices(trainer_config))
                trainer_values["devices"] = [
                    (slot * device_count + index) % torch.cuda.device_count() for index in range(device_count)
                ]
            try:
                yield trainer_values
            finally:
                torch.cuda.empty_cache()  # This worker's next job may get another GPU.

    @contextmanager
    def _acquire_slot(self) -> Iterator[int]:
        """Yield an index below `concurrency` that no other running job has."""
        for slot in cycle(range(self.concurrency)):
            try:
                slot_lock = FileLock(self.sweep_directory / f".lock-slot-{slot}", timeout=0).acquire()
            except Timeout:
                time.sleep(0.01)
                continue
            with slot_lock:
                yield slot
            return


def _link_file(source: str, target: str) -> None:
    """Hard-link a file, or copy it. Checkpoints are only replaced atomically, so two runs can share one."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
