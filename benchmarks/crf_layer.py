"""seqtag.CRF compared with pytorch-crf and torch-struct.

Runs in the peer environment (requirements.txt), with PYTHONPATH=src.
"""

import argparse
import itertools
import statistics
import warnings

import torch
import torch_struct
import torchcrf
from timing import measure_median_seconds, print_header, print_row

import seqtag

# pytorch-crf stores (tags x tags) elements per token, and torch-struct (tags x tags x tags). A batch that needs more
# elements than this is passed to pytorch-crf in slices, and is skipped for torch-struct.
MAX_PEER_ELEMENTS = 2e8


def build_sliced_job(function, batch_size, elements_per_sentence):
    step = max(1, int(MAX_PEER_ELEMENTS // elements_per_sentence))
    return lambda: [function(slice(start, start + step)) for start in range(0, batch_size, step)]


def build_jobs(batch_size, length, tag_count):
    """Return {job: {library: function}} on the same scores, after checking that the libraries' losses agree."""
    emissions = torch.randn(batch_size, length, tag_count, requires_grad=True)
    tags = torch.randint(tag_count, (batch_size, length))
    lengths = torch.full((batch_size,), length)
    mask = torch.ones(batch_size, length, dtype=torch.bool)
    seqtag_crf = seqtag.CRF(tag_count)
    peer_crf = torchcrf.CRF(tag_count, batch_first=True)
    for parameter in peer_crf.parameters():
        torch.nn.init.normal_(parameter)
    seqtag_crf.load_state_dict(
        {"transitions": peer_crf.transitions, "start": peer_crf.start_transitions, "end": peer_crf.end_transitions},
        strict=False,
    )
    with torch.no_grad():
        loss = seqtag_crf.nll(emissions[:1], tags[:1])
        torch.testing.assert_close(loss, -peer_crf(emissions[:1], tags[:1], reduction="none"), rtol=1e-4, atol=0)

    def get_leaf_emissions(batch_slice):
        return emissions.detach()[batch_slice].requires_grad_()

    def build_struct_chain(scores):
        edges = scores[:, 1:, :, None] + peer_crf.transitions.T
        edges[:, 0] += (scores[:, 0] + peer_crf.start_transitions)[:, None]
        edges[:, -1] += peer_crf.end_transitions[:, None]
        return torch_struct.LinearChainCRF(edges), edges

    def run_struct_loss(batch_slice):
        distribution, edges = build_struct_chain(get_leaf_emissions(batch_slice))
        gold = edges.flatten(2).gather(2, (tags[batch_slice, 1:] * tag_count + tags[batch_slice, :-1])[..., None])
        (distribution.partition.sum() - gold.sum()).backward()

    @torch.no_grad()
    def run_peer_decode():
        return peer_crf.decode(emissions, mask)

    jobs = {
        "loss": {
            "seqtag": lambda: seqtag_crf.nll(get_leaf_emissions(slice(None)), tags, lengths).sum().backward(),
            "pytorch-crf": build_sliced_job(
                lambda batch_slice: (
                    -peer_crf(get_leaf_emissions(batch_slice), tags[batch_slice], mask[batch_slice])
                ).backward(),
                batch_size,
                length * tag_count**2,
            ),
        },
        "viterbi": {"seqtag": lambda: seqtag_crf.decode(emissions, lengths), "pytorch-crf": run_peer_decode},
    }
    if batch_size * length * tag_count**3 <= MAX_PEER_ELEMENTS:
        jobs["loss"]["torch-struct"] = lambda: run_struct_loss(slice(None))
        jobs["viterbi"]["torch-struct"] = lambda: build_struct_chain(get_leaf_emissions(slice(None)))[0].argmax
    return jobs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 32, 128])
    parser.add_argument("--length", type=int, nargs="+", default=[10, 100, 2000])
    parser.add_argument("--tags", type=int, nargs="+", default=[4, 17, 138])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    for functions in build_jobs(2, 4, 3).values():
        for function in functions.values():
            function()

    ratios = {"loss": [], "viterbi": []}
    print_header(
        "Batch", "Length", "Tags", *(f"{job}: {column}" for job in ratios for column in ("ms", "best peer", "ratio"))
    )
    for shape in itertools.product(arguments.batch, arguments.length, arguments.tags):
        row = []
        for job, functions in build_jobs(*shape).items():
            times = {library: measure_median_seconds(function, 0.2) for library, function in functions.items()}
            seqtag_seconds = times.pop("seqtag")
            peer = min(times, key=times.get)
            ratios[job].append(times[peer] / seqtag_seconds)
            row += [f"{seqtag_seconds * 1e3:.3f}", f"{peer} {times[peer] * 1e3:.2f}", f"{ratios[job][-1]:.0f}x"]
        print_row(*shape, *row)
    for job, values in ratios.items():
        print(f"{job}: geometric mean {statistics.geometric_mean(values):.1f}x, worst cell {min(values):.1f}x")


if __name__ == "__main__":
    main()
