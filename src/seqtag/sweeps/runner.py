"""The execution of a sweep, from its overrides to its table."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override

from seqtag.core.errors import SeqtagError
from seqtag.core.files import TEMPORARY_PREFIX, write_file_atomically
from seqtag.models.registry import export_registrations, import_registrations
from seqtag.sweeps.comparison import Comparison, compare_runs
from seqtag.sweeps.entries import build_entry, check_points, compute_digest, register_points
from seqtag.sweeps.jobs import Job, JobContext, is_run_finished
from seqtag.sweeps.launchers import LaunchConfig, compose_launch_config
from seqtag.sweeps.points import Point, compose_point, expand_points, get_swept_keys
from seqtag.sweeps.sweep_directory import ERROR_FILE, POINTS_FILE, read_entries
from seqtag.sweeps.sweep_overrides import parse_sweep_overrides
from seqtag.sweeps.table import TABLE_FORMATS
from seqtag.training.config.overrides import parse_override, resolve_value
from seqtag.training.config.source import BUNDLED_SOURCE, ConfigSource
from seqtag.training.lightning.devices import is_distributed_process
from seqtag.training.resource_cache import ResourceCache
from seqtag.training.run import train_stage
from seqtag.training.run_directory import CONFIG_FILE, check_directory_unused, lock_directory
from seqtag.training.stages import distil_corpus

log = logging.getLogger(__name__)


def run_sweep(arguments: Sequence[str], source: ConfigSource = BUNDLED_SOURCE) -> tuple[Comparison, str | None]:
    """Validate every point, train those that are not finished in the sweep directory, and write the tables.

    Args:
        arguments: The overrides of the command line.
        source: The user's config directories and primary config file.

    Returns:
        The comparison of all runs, and an error message if any point failed.
    """
    overrides, hydra_overrides, run_dir = parse_sweep_overrides(arguments, source)
    launch_config = compose_launch_config(hydra_overrides)
    _check_sweepable(overrides, launch_config)
    cache = ResourceCache()
    points = expand_points(overrides, source)
    entries = [build_entry(point, cache) for point in points]
    if run_dir is None:
        # The same points on the same inputs map to the same directory.
        digests = sorted(compute_digest([entry.settings, entry.locations, entry.fingerprints]) for entry in entries)
        sweep_directory = Path("runs", f"sweep_{compute_digest([launch_config.sweeper, *digests])[:8]}").absolute()
    else:
        sweep_directory = Path(str(resolve_value("run_dir", run_dir, points[0].config))).expanduser().absolute()
    if not (sweep_directory / POINTS_FILE).is_file():
        check_directory_unused(sweep_directory)
    with lock_directory(sweep_directory):
        log.info("Sweeping into %s", sweep_directory)
        try:
            if launch_config.sweeper == "basic":
                run_numbers = register_points(sweep_directory, zip(points, entries, strict=True))
                points_by_number = dict(zip(run_numbers, points, strict=True))
                run_numbers = list(points_by_number)
                _run_grid(points_by_number, launch_config, cache, sweep_directory)
            else:
                check_points(read_entries(sweep_directory), zip(points, entries, strict=True), sweep_directory)
                batch_size = launch_config.get_trial_batch_size(points[0].run_config.trainer)
                concurrency = launch_config.get_concurrency(batch_size, [point.run_config for point in points])
                with _create_job_context(points[:1], concurrency, launch_config, cache, sweep_directory) as context:
                    _run_search(overrides, source, launch_config, context, batch_size)
                run_numbers = list(range(len(read_entries(sweep_directory))))
            comparison = compare_runs(sweep_directory)
            for file_name, format_table in TABLE_FORMATS.values():
                write_file_atomically(sweep_directory / file_name, format_table(comparison))
        except OSError as error:
            message = f"Cannot write to {sweep_directory}: {error.strerror}. Fix it, then rerun this command."
            raise SeqtagError(message) from None
    finished_numbers = {number for rows in comparison.sections for row in rows for number in row.runs}
    if failure_count := len(set(run_numbers) - finished_numbers):
        return comparison, f"{failure_count} of {len(run_numbers)} points failed. The same command retries only those."
    return comparison, None


def _check_sweepable(overrides: Sequence[Override], launch_config: LaunchConfig) -> None:
    if is_distributed_process():
        raise SeqtagError("A sweep starts its own processes. Run it without torchrun, and add trainer.devices=N.")
    for override in overrides:
        if override.is_interval_sweep() and launch_config.sweeper == "basic":
            raise SeqtagError(f"{override.key_or_group} is an interval. Add hydra/sweeper=optuna, or list the values.")


def _run_grid(
    points: Mapping[int, Point], launch_config: LaunchConfig, cache: ResourceCache, sweep_directory: Path
) -> None:
    entries = read_entries(sweep_directory)
    jobs_by_training: dict[str, Job] = defaultdict(list)
    for run_number, point in points.items():
        if not is_run_finished(sweep_directory, run_number):
            jobs_by_training[entries[run_number].training].append((run_number, point))
            (sweep_directory / str(run_number) / ERROR_FILE).unlink(missing_ok=True)
    jobs = list(jobs_by_training.values())
    log.info("%d of %d points are pending, in %d training(s).", sum(map(len, jobs)), len(points), len(jobs))
    if jobs:
        first_points = [job[0][1] for job in jobs]
        concurrency = launch_config.get_concurrency(len(jobs), [point.run_config for point in first_points])
        with _create_job_context(first_points, concurrency, launch_config, cache, sweep_directory) as context:
            while jobs:
                jobs = _launch_grid_jobs(jobs, launch_config, context)


def _launch_grid_jobs(jobs: list[Job], launch_config: LaunchConfig, context: JobContext) -> list[Job]:
    """Launch jobs. Return those that did not start because a crashed worker broke the launcher's process pool."""
    sweep_directory = context.sweep_directory

    def get_start_times(job: Job) -> list[int]:
        paths = (sweep_directory / str(run_number) / CONFIG_FILE for run_number, _ in job)
        return [path.stat().st_mtime_ns for path in paths if path.is_file()]

    previous_times = list(map(get_start_times, jobs))
    try:
        task_function = partial(_run_grid_job, jobs, context)
        launch_config.launch_jobs(task_function, [f"+job=range({len(jobs)})"], sweep_directory, context.concurrency)
    except Exception as error:  # Each launcher has its own exception types.
        pending_jobs = [job for job, times in zip(jobs, previous_times, strict=True) if get_start_times(job) == times]
        if not isinstance(error, BrokenExecutor) or len(pending_jobs) == len(jobs):
            pending_jobs = []
        failed_numbers = [
            run_number
            for job in jobs
            if job not in pending_jobs
            for run_number, _ in job
            if not is_run_finished(sweep_directory, run_number)
            and not (sweep_directory / str(run_number) / ERROR_FILE).exists()
        ]
        context.record_failure(failed_numbers, error)
        return pending_jobs
    return []


def _run_grid_job(jobs: list[Job], context: JobContext, hydra_config: Any) -> float:
    if context.registrations:
        import_registrations(context.registrations)
    return context.run_job(jobs[hydra_config.job])


def _run_search(
    overrides: list[Override], source: ConfigSource, launch_config: LaunchConfig, context: JobContext, batch_size: int
) -> None:
    # In Hydra, `model` and `model.dropout` cannot both be scalar keys, so the dots are replaced.
    parameters = {override.key_or_group.replace(".", "-"): override for override in overrides}
    sweeps = [f"+{name}={one.get_value_string()}" for name, one in parameters.items() if one.is_sweep_override()]
    if launch_config.trial_batch_size < 1:
        sweeps.append(f"hydra.sweeper.n_jobs={batch_size}")
    sweep_directory = context.sweep_directory
    try:
        task_function = partial(_run_trial, parameters, source, context)
        launch_config.launch_jobs(task_function, sweeps, sweep_directory, context.concurrency)
    except OSError:
        raise
    except Exception as error:  # Each sweeper and each storage backend has its own exception types.
        # If all trials failed, the sweeper only reports that there is no best trial, and the table has the causes.
        have_all_failed = read_entries(sweep_directory) and not compare_runs(sweep_directory).sections
        if not (isinstance(error, ValueError) and have_all_failed):
            cause = str(error).partition("\n")[0] or repr(error)
            raise SeqtagError(f"The sweeper stopped: {cause}") from error


def _run_trial(parameters: Mapping[str, Override], source: ConfigSource, context: JobContext, _: Any) -> float:
    if context.registrations:
        import_registrations(context.registrations)
    sampled_values = dict(text.removeprefix("+").split("=", 1) for text in HydraConfig.get().overrides.task)
    overrides = [
        parse_override(f"{override.key_or_group}={sampled_values[name]}") if name in sampled_values else override
        for name, override in parameters.items()
    ]
    try:
        point = compose_point(overrides, get_swept_keys(parameters.values()), source)
        [run_number] = register_points(context.sweep_directory, [(point, build_entry(point, context.cache))])
    except SeqtagError as error:
        log.warning("Skipping a trial. %s", error)
        return float("nan")
    return context.run_job([(run_number, point)])


@contextmanager
def _create_job_context(
    points: list[Point], concurrency: int, launch_config: LaunchConfig, cache: ResourceCache, sweep_directory: Path
) -> Iterator[JobContext]:
    """Yield the context for jobs whose first points are `points`."""
    for point in points:
        distil_corpus(point.config, point.run_config, cache, sweep_directory, train_stage, is_sweep=True)
    # Under Slurm, other machines can read the sweep directory, but not this machine's temporary directory.
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=sweep_directory) as temporary_directory:
        registrations = b""
        if launch_config.launcher != "basic":
            cache = cache.share_through_files(Path(temporary_directory))
            if launch_config.launcher != "submitit_slurm":  # SQLite's locks are unreliable on a network file system.
                cache.feature_directory = temporary_directory
            registrations = export_registrations()
        yield JobContext(sweep_directory, cache, concurrency, torch.get_num_threads(), registrations)
