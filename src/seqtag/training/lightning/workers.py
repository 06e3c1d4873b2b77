"""Training on several devices of this machine, with one worker process per device.

Lightning would rerun the whole program in each process, including a sweep or a notebook's code. These workers
receive the model and the corpus and only fit; the parent process saves and scores the model.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import cloudpickle
import torch
from pytorch_lightning import Callback

from seqtag.core.errors import SeqtagError
from seqtag.data.corpus import Corpus
from seqtag.models.model import Model
from seqtag.models.registry import export_registrations, import_registrations
from seqtag.training.config.schema import RunConfig
from seqtag.training.lightning.devices import get_device_indices, uses_gpu
from seqtag.training.lightning.fit import fit_model

_JOB_FILE = "job"
_ERROR_FILE = "error"
_RENDEZVOUS_FILE = "rendezvous"
_POLL_SECONDS = 0.05


def fit_in_workers(
    model: Model, corpus: Corpus, config: RunConfig, run_directory: Path, callbacks: Sequence[Callback] = ()
) -> None:
    """Run `fit_model` in one process per device, and wait for them.

    Args:
        model: The initial model.
        corpus: The run's data.
        config: The run's config.
        run_directory: Receives `checkpoints/` and `logs/`.
        callbacks: The caller's callbacks. Each worker gets a copy.
    """
    world_size = len(get_device_indices(config.trainer))
    workers = []
    with tempfile.TemporaryDirectory() as job_directory:
        _write_job(Path(job_directory, _JOB_FILE), (model, corpus, config, run_directory, callbacks))
        try:
            for rank in range(world_size):
                command = [sys.executable, "-P", "-m", __name__, job_directory]
                environment = _build_environment(rank, world_size)
                workers.append(subprocess.Popen(command, stdin=subprocess.PIPE, env=environment))
            while not any(statuses := [worker.poll() for worker in workers]) and None in statuses:
                time.sleep(_POLL_SECONDS)
        finally:
            for worker in workers:
                worker.kill()
                worker.communicate()
        if Path(job_directory, _ERROR_FILE).exists():
            raise pickle.loads(Path(job_directory, _ERROR_FILE).read_bytes())
        if any(statuses):
            raise SeqtagError(
                f"A worker process failed (exit statuses {statuses}). Continue with resume={run_directory}"
            )


def _write_job(path: Path, arguments: tuple[object, ...]) -> None:
    with path.open("wb") as file:
        pickle.dump((sys.path, export_registrations()), file)
        try:
            cloudpickle.dump(arguments, file)  # Unlike pickle, it also carries the classes of the user's script.
        except (pickle.PicklingError, TypeError) as error:
            raise SeqtagError(f"With several trainer.devices, the model and callbacks must pickle: {error}.") from None


def _build_environment(rank: int, world_size: int) -> dict[str, str]:
    """Return this process's environment, with the variables that torchrun would set."""
    variables = {
        "RANK": rank,
        "LOCAL_RANK": rank,
        "GROUP_RANK": 0,
        "WORLD_SIZE": world_size,
        "LOCAL_WORLD_SIZE": world_size,
        "TORCHELASTIC_RUN_ID": "seqtag",
        "OMP_NUM_THREADS": max(torch.get_num_threads() // world_size, 1),
        # Lightning reads these two, but the rendezvous is through a file.
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": 0,
    }
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    return {**loopback, **os.environ, **{name: str(value) for name, value in variables.items()}}


def _exit_with_parent(parent_pipe: BinaryIO) -> None:
    """The pipe closes when the parent process ends, even by SIGKILL."""
    parent_pipe.read()
    os._exit(1)


def _run_worker(job_directory: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=[os.fdopen(0, "rb", 0, closefd=False)], daemon=True).start()
    with (job_directory / _JOB_FILE).open("rb") as file:
        sys.path[:], registrations = pickle.load(file)
        import_registrations(registrations)
        model, corpus, config, run_directory, callbacks = pickle.load(file)
    rank = int(os.environ["RANK"])
    if uses_gpu(config.trainer):
        torch.cuda.set_device(get_device_indices(config.trainer)[rank])
    torch.distributed.init_process_group(
        "nccl" if uses_gpu(config.trainer) else "gloo",
        f"file://{job_directory / _RENDEZVOUS_FILE}",
        rank=rank,
        world_size=int(os.environ["WORLD_SIZE"]),
    )
    torch.default_generator.manual_seed(config.seed)  # The auxiliary loss draws its initial weights in this process.
    try:
        fit_model(model, corpus, config, run_directory, callbacks)
    except (SeqtagError, OSError) as error:
        with suppress(OSError):
            (job_directory / str(rank)).write_bytes(pickle.dumps(error))
            (job_directory / str(rank)).replace(job_directory / _ERROR_FILE)
        os._exit(2)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    _run_worker(Path(sys.argv[1]))
