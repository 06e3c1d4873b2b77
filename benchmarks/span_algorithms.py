"""The span algorithms: their fraction of a training step, and their scaling with the number of candidates."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from timing import measure_median_seconds, print_header, print_row

import seqtag
from seqtag.models.decoding import build_decoder
from seqtag.structs.span.filtering import find_candidates
from seqtag.structs.span.graph import find_best_mean_path, find_best_path, link_spans


def measure_step_fraction(directory, name):
    """Time an untrained model whose null score is lowered, so that every span is a candidate at every step."""
    module, data_module = seqtag.build_modules(f"data.dir={directory}", f"model={name}", "embedder=subword")
    model = module.model
    label_count = len(model.model_config.labels)
    head = model.head
    with torch.no_grad():
        head.output.bias[0] = -10
    optimizer = torch.optim.AdamW(model.parameters(), lr=0, fused=True)
    step_seconds = 0
    algorithm_seconds = 0
    candidate_count = 0
    span_count = 0
    batches = iter(data_module.train_dataloader())
    for step_index in range(min(60, len(data_module.sampler))):
        start = time.perf_counter()
        batch = next(batches).tensors
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            scores = model(batch)["scores"]
            loss = head.compute_loss(scores, batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step_end = time.perf_counter()
        leaf = scores.detach().requires_grad_()
        lengths = batch["lengths"].numpy()
        head.compute_global_path_loss(leaf, batch).backward()
        rows = scores.detach().float().numpy()
        build_decoder(model.model_config, "global", head.get_decoder_parameters())(rows, lengths)
        if step_index >= 10:  # The first steps compile the kernels.
            step_seconds += step_end - start
            algorithm_seconds += time.perf_counter() - step_end
            candidate_count += len(find_candidates(rows, lengths.cumsum() - lengths, lengths, label_count)[0])
            span_count += sum((lengths - width).clip(min=0).sum() for width in range(rows.shape[1]))
    print_row(
        name,
        f"{candidate_count / span_count:.0%}",
        f"{step_seconds * 20:.1f}",
        f"{algorithm_seconds * 20:.2f}",
        f"{algorithm_seconds / step_seconds:.1%}",
    )


def measure_scaling(strategy, get_max_width):
    """Time `strategy` over a million distinct candidates, so the branch predictor cannot memorize a small set."""
    generator = np.random.default_rng(0)
    times = []
    for count in (10_000, 100_000):
        candidate_sets = []
        for _ in range(1_000_000 // count):
            starts = np.sort(generator.integers(0, count // 5, count))
            ends = starts + generator.integers(1, get_max_width(count) + 1, count)
            scores = generator.normal(size=count)
            candidate_sets.append((starts, ends, scores))

        def run_kernel(candidate_sets=candidate_sets):
            for starts, ends, scores in candidate_sets:
                if strategy == "global":
                    find_best_path(*link_spans(starts, ends), np.zeros_like(starts), scores, np.zeros((1, 1)))
                else:
                    find_best_mean_path(*link_spans(starts, ends), scores)

        run_kernel()
        times.append(measure_median_seconds(run_kernel, 1) / len(candidate_sets))
    spans = list(zip(starts.tolist(), ends.tolist(), scores.tolist(), strict=True))
    spans = [spans[index] for index in generator.permutation(count)]
    select_seconds = measure_median_seconds(lambda: seqtag.select_spans(spans, strategy), 1)
    array_seconds = measure_median_seconds(lambda: np.array(spans))
    print_row(
        strategy,
        get_max_width(count),
        f"{times[1] * 1e3:.1f}",
        f"{times[1] / times[0]:.1f}x",
        f"{select_seconds / array_seconds:.1f}x",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the CoNLL-2003 directory")
    directory = parser.parse_args().data
    print_header("Model", "Candidates", "Step, ms", "Filter, graph, loss and decoding, ms", "Fraction of step")
    for name in ("gss", "fsemicrf"):
        measure_step_fraction(directory, name)
    print_header("Decoder", "Max width", "Kernel on 100,000, ms", "Against 10,000", "select_spans against np.array")
    for strategy in ("global", "global_mean"):
        for get_max_width in (lambda count: 15, lambda count: count // 20):
            measure_scaling(strategy, get_max_width)


if __name__ == "__main__":
    main()
