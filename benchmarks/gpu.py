"""The CRF layer against pytorch-crf, and training against the plain loop, for each CRF kernel, on synthetic data.

`make test-gpu` runs it, with `tests` on `PYTHONPATH` for the tiny encoder.
"""

import argparse
import logging
import os
import random
import tempfile
import time
from pathlib import Path

import msgspec
import torch
import torchcrf
from plain import time_plain_training
from pytorch_lightning import Callback, Trainer
from timing import measure_median_seconds, print_header, print_row
from tiny_encoders import save_encoder

import seqtag
from seqtag.core.records import Mention, Sentence
from seqtag.core.schemes import BIO, BIOES

CRF_TARGET = 20
TRAINING_TARGET = 5
CRF_SHAPES = ((32, 45, 17), (32, 100, 17), (128, 100, 17), (32, 100, 128))
WORD_MODEL = ("embedder=scratch", "model.word_dim=300")


def generate_sentences(sentence_count):
    """Yield sentences with the lengths, word frequencies and entity density of news text."""
    generator = random.Random(0)
    words = ["".join(generator.choices("etaoinshrdlu", k=generator.randint(2, 9))) for _ in range(20_000)]
    for _ in range(sentence_count):
        ranks = [int(len(words) ** generator.random()) - 1 for _ in range(generator.randint(2, 40))]
        mentions = [Mention(index, index + 1, "ABCD"[rank % 4]) for index, rank in enumerate(ranks) if rank > 4000]
        yield Sentence(tuple(words[rank] for rank in ranks), tuple(mentions))


def measure_crf_seconds(batch_size, length, tag_count, device):
    """Return the duration of the loss and its gradient, for seqtag and for pytorch-crf."""
    emissions = torch.randn(batch_size, length, tag_count, device=device, requires_grad=True)
    tags = torch.randint(tag_count, (batch_size, length), device=device)
    lengths = torch.full((batch_size,), length, device=device)
    seqtag_crf = seqtag.CRF(tag_count).to(device)
    peer_crf = torchcrf.CRF(tag_count, batch_first=True).to(device)

    def run_backward(loss):
        return torch.autograd.grad(loss, emissions)[0][0, 0, 0].item()  # Reading a value synchronizes the device.

    jobs = (
        lambda: run_backward(seqtag_crf.nll(emissions, tags, lengths).sum()),
        lambda: run_backward(-peer_crf(emissions, tags)),
    )
    for job in jobs:
        job()
    return [measure_median_seconds(job, 0.5) for job in jobs]


class EpochTimer(Callback):
    """Measures the last epoch, so that compilation and most captures are excluded. It includes the collation."""

    def __init__(self, device):
        self.device = device

    def read_clock(self):
        if self.device != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter()

    def on_train_epoch_start(self, trainer, module):
        self.start_time = self.read_clock()

    def on_train_epoch_end(self, trainer, module):
        self.seconds = self.read_clock() - self.start_time


def measure_training_rate(records, device, *overrides):
    """Return the tokens per second."""
    module, data_module = seqtag.build_modules(*overrides, train=records, dev=records[:100])
    timer = EpochTimer(device)
    trainer = Trainer(
        accelerator=device,
        devices=1,
        precision="32-true" if device == "cpu" else "bf16-mixed",
        max_epochs=2,
        limit_val_batches=0,
        callbacks=[timer],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(module, data_module)
    return data_module.token_count / timer.seconds


def format_ratio(ratio, target):
    return f"{ratio:.1f}x", f"{target}x: {'met' if ratio >= target else 'MISSED'}"


def print_crf_rows(kernel, device):
    for shape in CRF_SHAPES:
        seconds, peer_seconds = measure_crf_seconds(*shape, device)
        durations = f"{1e3 * seconds:.2f} ms", f"{1e3 * peer_seconds:.2f} ms"
        name = "loss and gradient, {} × {} × {}".format(*shape)
        print_row(kernel, name, *durations, *format_ratio(peer_seconds / seconds, CRF_TARGET))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--sentences", type=int, default=6_000)
    arguments = parser.parse_args()
    device = arguments.device
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)

    sentences = list(generate_sentences(arguments.sentences))
    records = [(list(item.tokens), BIO.encode_mentions(item.mentions, len(item.tokens))) for item in sentences]
    architecture = seqtag.build_modules(*WORD_MODEL, train=records, dev=records[:100])[0].model.model_config.model
    plain_architecture = msgspec.to_builtins(architecture) | {"word_dim": 0}  # The plain model has 300 of its own.
    for max_seconds in (1, 10):  # The first call is the warm-up.
        token_count, seconds = time_plain_training(
            plain_architecture, sentences, BIOES, max_seconds=max_seconds, device=device
        )
    plain_rate = token_count / seconds

    print_header("Kernel", "Job", "seqtag", "Peer", "Ratio", "Target")
    # Graphs are last, because a failed capture can leave the device unusable.
    variants = [("numba", False), ("triton", False), ("triton", True)] if device == "cuda" else [("numba", False)]
    with tempfile.TemporaryDirectory() as directory:
        encoder = save_encoder("byte_bpe", Path(directory), layer_count=2)
        for kernel, uses_graphs in variants:
            os.environ["SEQTAG_CRF_KERNEL"] = kernel
            jobs = {"blstm_cnn_crf": WORD_MODEL}
            jobs["contextual, tiny encoder"] = "embedder=contextual", f"embedder.name={encoder}", "embedder.layers=2"
            if not uses_graphs:
                print_crf_rows(kernel, device)
                jobs |= {name: (*WORD_MODEL, f"model={name}") for name in ("fsemicrf", "semicrf")}
            for name, overrides in jobs.items():
                rate = measure_training_rate(records, device, *overrides, f"trainer.cuda_graphs={uses_graphs}")
                comparison = "", "", ""
                if overrides is WORD_MODEL:
                    comparison = f"{plain_rate:,.0f}", *format_ratio(rate / plain_rate, TRAINING_TARGET)
                label = f"{kernel}, graphs" if uses_graphs else kernel
                print_row(label, f"training {name}, tokens/s", f"{rate:,.0f}", *comparison)


if __name__ == "__main__":
    main()
