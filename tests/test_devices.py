"""Training and tagging on a simulated GPU: the CPU's results, no mixed devices, and no needless synchronization."""

import logging
import math
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import SMALL
from device_cases import READ_COUNTS, build_case, get_expected_read_count
from lightning_fabric.utilities import move_data_to_device
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback
from second_device import DEVICE, DeviceTensor, SecondDevice, move_module
from torch import nn
from torch.distributed.utils import _recursive_to

import seqtag
from seqtag.inference.torch_backend import TorchBackend
from seqtag.models import registry
from seqtag.training.config.composition import check_config, compose_config
from seqtag.training.config.overrides import parse_override
from seqtag.training.lightning import checkpoint_io, devices
from seqtag.training.lightning.bucketing import pad_to_bucket
from seqtag.training.lightning.loss_tracker import DivergenceError, LossTracker

pytestmark = pytest.mark.usefixtures("torch_lstm")

KERNEL_CASES = [case for case in READ_COUNTS if "crf" in case or "gss" in case]
PASSAGES = [[["Ada", "flew", "to", "Oslo"], ["Ada", "left"]], [["No", "one"]]]


@pytest.fixture(autouse=True)
def _unobserved_launches(monkeypatch):
    """Triton's interpreter copies a kernel's arguments to the host, which a launch on a GPU does not."""
    if os.environ.get("TRITON_INTERPRET") != "1":
        return
    for package in ("chain", "span"):
        kernels = pytest.importorskip(f"seqtag.structs.{package}.triton_kernels")

        def launch_kernel(*arguments, launch=kernels._launch_kernel, **constants):
            with torch._C.DisableTorchFunction():
                launch(*(item.data if torch.is_tensor(item) else item for item in arguments), **constants)

        monkeypatch.setattr(kernels, "_launch_kernel", launch_kernel)


@pytest.fixture
def deterministic_mode():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture(scope="module")
def trainer():
    return Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)


def run_step(module, batch):
    loss = module.training_step(batch, 0)
    loss.backward()
    return {"loss": loss.detach()} | {name: parameter.grad for name, parameter in module.named_parameters()}


def run_step_on_both_devices(module, data_module, trainer):
    """Assert that a step has the same loss and gradients on both devices, and return its synchronizations."""
    module.trainer = trainer
    batch = next(iter(data_module.train_dataloader()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEQTAG_CRF_KERNEL", "numba")
        expected = run_step(module, batch)
    module.zero_grad()
    move_module(module)
    with SecondDevice() as device:
        actual = run_step(module, move_data_to_device(batch, DEVICE))
    assert isinstance(actual["loss"], DeviceTensor)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
    return device.synchronizations


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.any_kernel] if case in KERNEL_CASES else []) for case in READ_COUNTS]
)
def test_step_matches_the_cpu_and_synchronizes_only_for_numba(case, trainer, deterministic_mode):
    module, data_module = build_case(case)
    synchronizations = run_step_on_both_devices(module, data_module, trainer)
    assert len(synchronizations) == get_expected_read_count(case), synchronizations


@pytest.mark.any_kernel
def test_padded_step_uses_no_host_tensor():
    has_triton = os.environ.get("SEQTAG_CRF_KERNEL") == "triton"
    module, data_module = build_case(
        f"model=blstm_cnn_crf data=documents model.output={'crf' if has_triton else 'softmax'}"
    )
    padded = pad_to_bucket(next(iter(data_module.train_dataloader())).tensors, module.model.head)
    move_module(module)
    with SecondDevice():
        tensors = {name: tensor.to(DEVICE) for name, tensor in padded.items()}
    with SecondDevice() as device:
        module.model.compute_loss(tensors)
    assert (device.synchronizations, device.pinned_count) == ([], 0)  # A CUDA graph could not replay such a copy.


def test_transformer_step_synchronizes_only_in_its_library(trainer):
    module, data_module = build_case("embedder=transformer embedder.pooling=mean model.output=softmax")
    # transformers tests whether the batch has any padding.
    assert run_step_on_both_devices(module, data_module, trainer) in ([], ["__bool__"])


@pytest.mark.parametrize("case", ["model=multi_attention", "model.chars=rnn data=documents"])
def test_tagging_matches_the_cpu(case):
    model = build_case(case)[0].model.eval()
    with torch.no_grad():
        expected = model({name: torch.from_numpy(array) for name, array in model.build_input_arrays(PASSAGES).items()})
    move_module(model)
    with SecondDevice():
        actual = TorchBackend(model)(PASSAGES)
    np.testing.assert_allclose(actual["scores"], expected["scores"], atol=1e-5)


class WordTable(nn.Embedding):
    def __init__(self, word_count: int, character_count: int):
        super().__init__(word_count, 6)
        self.output_dim = 6

    def forward(self, word_ids, character_ids):
        return super().forward(word_ids) * (character_ids > 0).sum(1, keepdim=True)


class MaskedLSTM(nn.Module):
    def __init__(self, input_dim: int):
        super().__init__()
        self.lstm = nn.LSTM(input_dim, 4, batch_first=True)
        self.output_dim = 4

    def forward(self, states, lengths):
        mask = torch.arange(states.shape[1], device=states.device) < lengths[:, None]
        return self.lstm(states)[0] * mask[:, :, None]


class HeadWithLoss(nn.Linear):
    def __init__(self, input_dim: int, tag_count: int):
        super().__init__(input_dim, tag_count)

    def forward(self, states, lengths):
        return super().forward(states)

    def compute_loss(self, scores, tag_ids):
        return nn.functional.cross_entropy(scores, tag_ids, reduction="sum")


@pytest.fixture
def components(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    for kind, component in {"embedder": WordTable, "encoder": MaskedLSTM, "head": HeadWithLoss}.items():
        registry.register_component(kind, "mine")(component)


def test_registered_components_add_no_synchronization(components, trainer):
    modules = seqtag.build_modules("embedder=mine", "encoder=mine", "head=mine")
    assert run_step_on_both_devices(*modules, trainer) == []


@pytest.mark.parametrize("overrides", [SMALL, (*SMALL, "model.cell=gru"), ("encoder=mine",)])
def test_recurrent_layers_run_outside_cuda_autocast(overrides, components):
    module, data_module = seqtag.build_modules(*overrides)
    tensors = next(iter(data_module.train_dataloader())).tensors
    move_module(module)
    torch.set_autocast_enabled("cuda", True)  # The embeddings become float16, and `SecondDevice` checks each RNN call.
    try:
        with SecondDevice():
            assert module.model(tensors.to(DEVICE))["scores"].dtype is torch.float32
    finally:
        torch.set_autocast_enabled("cuda", False)


def test_simulated_device_detects_mixing_and_synchronization():
    with SecondDevice() as device:
        values = torch.ones(2, device=DEVICE)
        with pytest.raises(AssertionError, match="mixes devices"):
            values + torch.ones(2)
        assert int(values[values > 0].sum()) == 2 and torch.ones(1).to(DEVICE).is_cuda
    assert device.synchronizations == ["__getitem__", "__int__", "blocking copy"]


def test_ddp_leaves_host_tensors_on_the_host():
    batch = next(iter(seqtag.build_modules(*SMALL)[1].train_dataloader()))
    [moved] = _recursive_to(batch, torch.device("meta"), False)
    assert moved.tensors["lengths"].is_cpu


def test_device_losses_are_read_together_and_name_the_diverged_step():
    tracker = LossTracker(1.0, 10)
    with SecondDevice() as device:
        for step in range(3):
            tracker.add_loss(torch.full((), 2.0, device=DEVICE), 5, step)
        assert (tracker.read_total(), tracker.token_count, device.synchronizations) == (7, 25, ["tolist"])
        for step in (3, 4):
            tracker.add_loss(torch.full((), math.nan, device=DEVICE), 5, step)
        with pytest.raises(DivergenceError, match="at step 3"):
            tracker.read_total()


@pytest.mark.parametrize("limit_val_batches", [0, 1])
def test_deferred_divergence_stops_before_scoring_and_saving(limit_val_batches, tmp_path):
    def add_unread_loss(trainer, module, *_):
        if trainer.global_step == 2:
            with SecondDevice():
                module._epoch_loss.add_loss(torch.full((), math.nan, device=DEVICE), 1, 1)

    module, data_module = seqtag.build_modules(*SMALL)
    callback = LambdaCallback(on_train_batch_end=add_unread_loss)
    trainer = Trainer(
        accelerator="cpu",
        max_steps=2,
        limit_train_batches=2,
        limit_val_batches=limit_val_batches,
        callbacks=[callback],
        logger=False,
    )
    with pytest.raises(DivergenceError):
        trainer.fit(module, data_module)
    assert "dev_f1" not in trainer.callback_metrics and not list(tmp_path.rglob("*.ckpt"))


@pytest.mark.parametrize("case", ["model=blstm_cnn_crf", "model=semicrf"])
def test_device_needs_no_float64(case):
    class NoFloat64(SecondDevice):  # Like Apple's GPU.
        def __torch_function__(self, *arguments):
            result = super().__torch_function__(*arguments)
            assert not (isinstance(result, DeviceTensor) and result.dtype is torch.float64)
            return result

    module, data_module = build_case(case)
    tensors = next(iter(data_module.train_dataloader())).tensors
    model = move_module(module.model)
    with NoFloat64():
        assert model.compute_loss(tensors.to(DEVICE)) > 0 and model.head.get_decoder_parameters()


def test_each_rank_tags_on_its_own_gpu_and_names_the_devices(monkeypatch):
    config = check_config(compose_config([parse_override("trainer.devices=[2,5]")])).trainer
    monkeypatch.setattr(devices, "uses_gpu", lambda _: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(name="T4"))
    assert devices.get_inference_device(config) == "cuda:2"
    for name, value in {"TORCHELASTIC_RUN_ID": "test", "LOCAL_WORLD_SIZE": "2", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    assert devices.get_inference_device(config) == "cuda:5"
    assert devices.describe_devices(config) == "Device: cuda:2 (T4), cuda:5 (T4). Precision: 16-mixed."


def test_run_logs_its_device_and_windows_maps_no_checkpoint(quick_train, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "seqtag")
    path = quick_train("trainer.accelerator=cpu", "trainer.precision=32-true").run_dir / "checkpoints/last.ckpt"
    assert "Device: cpu. Precision: 32-true." in caplog.messages
    if not (mappings := Path("/proc/self/maps")).exists():
        pytest.skip("needs Linux's list of mapped files")
    monkeypatch.setattr(checkpoint_io, "_CAN_MAP_CHECKPOINTS", False)
    path = path.rename("copy.ckpt").absolute()
    checkpoint = checkpoint_io.AtomicCheckpointIO().load_checkpoint(path)
    assert checkpoint["optimizer_states"] and str(path) not in mappings.read_text()
