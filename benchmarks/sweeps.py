"""The cost of sweeps and of Lightning, and the exactness of resuming after SIGKILL, measured on the real command."""

import argparse
import json
import random
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch
from processes import SEQTAG_COMMAND, measure_command

from seqtag.core.records import Document
from seqtag.training.config.composition import check_config, compose_config
from seqtag.training.config.overrides import parse_override
from seqtag.training.lightning.allocator import retain_freed_memory
from seqtag.training.lightning.devices import get_precision
from seqtag.training.lightning.factory import assemble_modules, prepare_run
from seqtag.training.lightning.fit import fit_model
from seqtag.training.lightning.optimizers import build_optimizer
from seqtag.training.resource_cache import ResourceCache

ROUND_COUNT = 3
KILL_COUNT = 20


def benchmark_decoder_sweep(overrides, output_directory):
    """Compare one training run with a sweep over three decoders, which shares one trained model."""
    overrides = [*overrides, "model=span_standard", "trainer.max_epochs=8"]
    run_seconds, _ = measure_command([*SEQTAG_COMMAND, *overrides, f"run_dir={output_directory / 'single'}"])
    sweep_command = [*SEQTAG_COMMAND, "-m", *overrides, "decoder=greedy,global,global_mean"]
    sweep_seconds, _ = measure_command([*sweep_command, f"run_dir={output_directory / 'sweep'}"])
    ratio = sweep_seconds / run_seconds
    print(f"One training run: {run_seconds:.0f} s. A sweep of three decoders: {sweep_seconds:.0f} s, {ratio:.2f}x.")


def benchmark_parallel_sweep(overrides, output_directory):
    """Compare a sequential sweep over four seeds with the same sweep under the joblib launcher."""
    command = [*SEQTAG_COMMAND, "-m", *overrides, "seed=1,2,3,4", "trainer.max_epochs=2"]
    sequential_seconds, _ = measure_command([*command, f"run_dir={output_directory / 'sequential'}"])
    joblib_seconds, _ = measure_command([*command, "hydra/launcher=joblib", f"run_dir={output_directory / 'joblib'}"])
    ratio = joblib_seconds / sequential_seconds
    print(f"Four sequential jobs: {sequential_seconds:.0f} s. Under joblib: {joblib_seconds:.0f} s, {ratio:.2f}x.")


def benchmark_overhead(overrides, output_directory):
    """Compare one epoch with a plain PyTorch loop over the same batches.

    seqtag's time includes Hydra's composition, Lightning's startup, the checkpoint and a dev set of one sentence.
    """
    overrides = [*overrides, "trainer.max_epochs=1"]
    resources = ResourceCache()
    seqtag_times = []
    plain_times = []
    for _ in range(ROUND_COUNT):
        start = time.perf_counter()
        config = check_config(compose_config([parse_override(text) for text in overrides]))
        composition_seconds = time.perf_counter() - start
        run_directory = Path(tempfile.mkdtemp(dir=output_directory))
        seqtag_times.append(composition_seconds + time_training(fit_model, config, resources, run_directory))
        plain_times.append(time_training(train_plain_epoch, config, resources))
    seqtag_seconds = min(seqtag_times)
    plain_seconds = min(plain_times)
    overhead = seqtag_seconds / plain_seconds - 1
    print(f"One epoch: {seqtag_seconds:.2f} s. In a plain loop: {plain_seconds:.2f} s. Overhead: {overhead:.1%}.")


def time_training(train_model, config, resources, *arguments):
    """Return the seconds of `train_model(model, corpus, config, *arguments)`, for a new model and one dev sentence."""
    model, corpus = prepare_run(config, resources)
    corpus = replace(corpus, held_out={"dev": [Document(corpus.held_out["dev"][0].sentences[:1])]})
    start = time.perf_counter()
    train_model(model, corpus, config, *arguments)
    return time.perf_counter() - start


def train_plain_epoch(model, corpus, config):
    """Train for one epoch without a Trainer, on the batches and the loss of the Lightning modules."""
    module, data_module = assemble_modules(model, corpus, config)
    optimizer = build_optimizer([{"params": list(module.parameters())}], config.optimizer, fused=True)
    is_mixed = get_precision(config.trainer) == "bf16-mixed"
    with retain_freed_memory():
        for batch in data_module.train_dataloader():
            layer_outputs = []
            optimizer.zero_grad()
            with torch.autocast("cpu", enabled=is_mixed):
                loss = model.compute_loss(batch.tensors, layer_outputs)
                if module.word_prediction is not None:
                    auxiliary_loss = module.word_prediction(layer_outputs[0], batch.tensors)
                    loss = loss + config.trainer.word_prediction * auxiliary_loss
            (loss * batch.weight).backward()
            torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimizer.step()


def benchmark_resuming(overrides, output_directory):
    """Kill a run repeatedly, at a random time after it logs its directory, and compare it with an uninterrupted run."""
    base_command = [*SEQTAG_COMMAND, *overrides, "trainer.max_epochs=4", "trainer.checkpoint_seconds=0.2"]
    reference_directory = output_directory / "uninterrupted"
    resumed_directory = output_directory / "resumed"
    measure_command([*base_command, f"run_dir={reference_directory}"])
    expected = json.loads((reference_directory / "metrics.json").read_text())

    command = [*base_command, f"run_dir={resumed_directory}", f"resume={resumed_directory}"]
    generator = random.Random(0)
    interruption_count = 0
    for _ in range(KILL_COUNT):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            for line in process.stderr:
                if line.startswith(("Training into", "Resuming in")):
                    break
            time.sleep(generator.uniform(0, 0.1 * expected["train_seconds"]))
            process.kill()
        if process.returncode < 0 and not (resumed_directory / "metrics.json").exists():
            interruption_count += 1
    measure_command(command)

    actual = json.loads((resumed_directory / "metrics.json").read_text())
    has_same_scores = all(actual[split] == expected[split] for split in ("dev", "test"))
    weights_path = "model/weights.safetensors"
    expected_weights = (reference_directory / weights_path).read_bytes()
    has_same_weights = (resumed_directory / weights_path).read_bytes() == expected_weights
    print(f"After {interruption_count} kills: same scores: {has_same_scores}; same weights: {has_same_weights}.")


def main():
    benchmarks = {
        "decoders": benchmark_decoder_sweep,
        "parallel": benchmark_parallel_sweep,
        "overhead": benchmark_overhead,
        "kills": benchmark_resuming,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="+", help="config overrides, such as data.dir=DIRECTORY")
    parser.add_argument("--only", nargs="+", choices=list(benchmarks), default=list(benchmarks))
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as output_directory:
        for name in arguments.only:
            benchmarks[name](arguments.overrides, Path(output_directory))


if __name__ == "__main__":
    main()
