"""The semi-Markov loss and gradient against torch-struct. Runs in the peer environment, with PYTHONPATH=src."""

import warnings

import torch
import torch_struct
from timing import measure_median_seconds, print_header, print_row

from seqtag.structs.kernel_loss import KernelLoss
from seqtag.structs.span import semi_markov


def compare_losses(batch_size, length, width, class_count):
    scores = torch.randn(batch_size * length, width, class_count, requires_grad=True)
    transitions = torch.zeros(class_count, class_count, requires_grad=True)
    lengths = torch.full((batch_size,), length)
    no_gold = torch.zeros(0, 4, dtype=torch.long)

    def run_seqtag():
        loss = KernelLoss.apply(semi_markov.compute_loss, scores, transitions, lengths, no_gold)
        return loss, torch.autograd.grad(loss, [scores, transitions])[0]

    def run_torch_struct():
        # Its edges are (batch, start, width from 0, class, previous class). Any class may precede the first.
        segments = torch.nn.functional.pad(
            scores.view(batch_size, length, width, class_count), (0, 0, 1, 0), value=-1e5
        )
        wide_null_mask = torch.zeros(width + 1, class_count)
        wide_null_mask[2:, 0] = -1e5
        edges = (segments + wide_null_mask)[..., None] + transitions.T
        log_z = torch_struct.SemiMarkovCRF(edges).partition - torch.tensor(class_count).log()
        loss = log_z.sum() - scores[:, 0, 0].sum()
        return loss, torch.autograd.grad(loss, [scores, transitions])[0]

    torch.testing.assert_close(run_seqtag(), run_torch_struct(), rtol=1e-3, atol=1e-3)
    seqtag_seconds = measure_median_seconds(run_seqtag)
    peer_seconds = measure_median_seconds(run_torch_struct)
    print_row(
        batch_size,
        length,
        width,
        class_count - 1,
        f"{seqtag_seconds * 1e3:.2f}",
        f"{peer_seconds * 1e3:.0f}",
        f"{peer_seconds / seqtag_seconds:.0f}x",
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header("Batch", "Length", "Width", "Labels", "seqtag, ms", "torch-struct, ms", "Ratio")
    for shape in [(1, 10, 4, 2), (32, 15, 4, 5), (8, 45, 10, 5), (2, 200, 8, 5)]:
        compare_losses(*shape)
