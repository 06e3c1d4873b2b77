"""What a CUDA graph needs, tested on a CPU: padding to buckets, and replaying. tests/test_cuda.py tests the capture."""

from itertools import islice

import pytest
import torch
from conftest import SMALL
from device_cases import GRAPH_CASES, build_case, disable_dropout
from pytorch_lightning import Trainer

import seqtag
from seqtag.training.lightning import module as module_file
from seqtag.training.lightning.bucketing import pad_to_bucket
from seqtag.training.lightning.cuda_graphs import StepGraphs, check_graph_support

pytestmark = pytest.mark.usefixtures("torch_lstm")


@pytest.mark.parametrize("case", GRAPH_CASES)
def test_padding_changes_no_loss_and_no_gradient(case):
    module, data_module = build_case(case)
    disable_dropout(module)
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    for batch in islice(data_module.train_dataloader(), 2):
        padded = pad_to_bucket(batch.tensors, module.model.head)
        results = [module._compute_losses(tensors)[0] for tensors in (padded, batch.tensors)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(loss, parameters) for loss in results), rtol=1e-4, atol=1e-4)


def test_batches_share_few_shapes():
    module, data_module = seqtag.build_modules(*SMALL)
    loader = data_module.train_dataloader()
    batches = []
    for epoch in range(5):
        loader.sampler.set_epoch(epoch)
        batches += [batch.tensors for batch in loader]
    padded_batches = [pad_to_bucket(batch, module.model.head) for batch in batches]
    shapes, padded_shapes = (
        {tuple(tensor.shape for tensor in batch.values()) for batch in group} for group in (batches, padded_batches)
    )
    assert 4 * len(padded_shapes) < len(shapes)


def test_replayed_steps_train_as_eager_steps_do(monkeypatch):
    monkeypatch.setattr(module_file, "check_graph_support", lambda *_, **__: None)
    captured_steps = []
    monkeypatch.setattr(StepGraphs, "_capture_graph", lambda _, run_step: captured_steps.append(run_step) or run_step)
    weights = []
    for uses_graphs in ("false", "true"):
        overrides = "optimizer.name=sgd", "optimizer.lr=0.1", "trainer.word_prediction=0.1"
        module, data_module = seqtag.build_modules(*SMALL, *overrides, f"trainer.cuda_graphs={uses_graphs}")
        options = {"limit_val_batches": 0, "logger": False, "enable_checkpointing": False, "accelerator": "cpu"}
        Trainer(max_steps=6, accumulate_grad_batches=2, **options).fit(disable_dropout(module), data_module)
        weights.append(module.state_dict())
    assert 0 < len(captured_steps) < 12
    torch.testing.assert_close(*weights)


@pytest.mark.parametrize(
    ("override", "requirement"),
    [
        ("model=gss", "token model"),
        ("model.chars=rnn", "model.chars"),
        ("model.attention=self", "model.attention"),
        ("model.scheme=bio", "SEQTAG_CRF_KERNEL"),
    ],
)
def test_unsupported_model_is_rejected(override, requirement, monkeypatch):
    monkeypatch.delenv("SEQTAG_CRF_KERNEL", raising=False)
    model = seqtag.build_modules(*SMALL, override)[0].model
    with pytest.raises(seqtag.SeqtagError, match=requirement):
        check_graph_support(model, is_single_gpu=True, precision="bf16-mixed")


def test_run_rejects_unsupported_devices_before_it_starts(quick_train, tmp_path):
    with pytest.raises(seqtag.SeqtagError, match=r"one CUDA device; trainer\.precision"):
        quick_train("trainer.cuda_graphs=true", "trainer.accelerator=cpu", "trainer.precision=16-mixed", "run_dir=out")
    assert not (tmp_path / "out").exists()
