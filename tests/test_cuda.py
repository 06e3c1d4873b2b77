"""Training and tagging on a GPU, against the CPU. `make test-gpu` runs these."""

import copy
import warnings

import pytest
import torch
from conftest import SAMPLE, SMALL
from device_cases import (
    GRAPH_CASES,
    READ_COUNTS,
    build_case,
    build_overrides,
    disable_dropout,
    get_expected_read_count,
)
from pytorch_lightning import Callback, Trainer

import seqtag
from seqtag.inference.torch_state import preserve_torch_state
from seqtag.models.model import Model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

TEXT = "Ada flew to Oslo. She met the people of Acme there."
TRANSFORMER_CASE = "embedder=transformer embedder.pooling=mean"


@pytest.fixture(params=["numba", "triton"])
def kernel(request, monkeypatch):
    monkeypatch.setenv("SEQTAG_CRF_KERNEL", request.param)


@pytest.fixture
def exact_float32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


class SynchronizationCounter(Callback):
    """Makes torch warn at each synchronization in some steps and in their collation, but not at an epoch's end."""

    WARMUP_STEP_COUNT = 2
    STEP_COUNT = 3

    def on_train_epoch_start(self, trainer, *_):
        is_counted = 0 <= trainer.global_step - self.WARMUP_STEP_COUNT < self.STEP_COUNT
        torch.cuda.set_sync_debug_mode("warn" if is_counted else "default")

    def on_train_batch_end(self, trainer, *_):
        self.on_train_epoch_start(trainer)
        if trainer.is_last_batch:
            torch.cuda.set_sync_debug_mode("default")

    def on_exception(self, *_):
        torch.cuda.set_sync_debug_mode("default")


def fit_steps(module, data_module, step_count, **options):
    """Train, and return the weights."""
    defaults = {"precision": "bf16-mixed", "logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    with preserve_torch_state():
        trainer = Trainer(
            accelerator="cuda", devices=1, max_steps=step_count, limit_val_batches=0, **defaults | options
        )
        trainer.fit(module, data_module)
    return copy.deepcopy(module.state_dict())


def list_synchronizations(module, data_module):
    """Return the location of each synchronization in `SynchronizationCounter.STEP_COUNT` steps."""
    counter = SynchronizationCounter()
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        fit_steps(module, data_module, counter.WARMUP_STEP_COUNT + counter.STEP_COUNT, callbacks=[counter])
    return [
        f"{record.filename}:{record.lineno}" for record in records if "called a synchronizing" in str(record.message)
    ]


def test_crf_on_cuda_matches_the_cpu(kernel):
    torch.manual_seed(0)
    crf = seqtag.CRF.from_tags(["O", "B-X", "I-X"])
    results = []
    torch.nn.init.normal_(crf.transitions)
    tensors = torch.randn(2, 5, 3), torch.zeros(2, 5, dtype=torch.long), torch.tensor([5, 3])
    for device in ("cpu", "cuda"):
        emissions, tags, lengths = (tensor.to(device) for tensor in tensors)
        loss = crf.to(device).nll(emissions.requires_grad_(), tags, lengths)
        gradients = torch.autograd.grad(loss.sum(), [emissions, *crf.parameters()])
        results.append([loss, *gradients, crf.decode(emissions, lengths), *crf.topk(emissions, lengths, 2)])
    assert all(tensor.is_cuda for tensor in results[1])
    torch.testing.assert_close(*results, check_device=False)


@pytest.mark.parametrize("case", [*READ_COUNTS, TRANSFORMER_CASE])
def test_loss_and_gradients_match_the_cpu(case, kernel, exact_float32, torch_lstm):
    module, data_module = build_case(case)
    tensors = next(iter(data_module.train_dataloader())).tensors
    results = []
    for device in map(torch.device, ("cpu", "cuda:0")):
        loss = disable_dropout(module).to(device)._compute_losses(tensors.to(device))[0]
        parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        results.append([loss, *torch.autograd.grad(loss, parameters, materialize_grads=True)])
    torch.testing.assert_close(*results, check_device=False, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("case", READ_COUNTS)
def test_step_synchronizes_only_for_numba(case, kernel):
    locations = list_synchronizations(*build_case(case))
    assert len(locations) == SynchronizationCounter.STEP_COUNT * get_expected_read_count(case), locations


@pytest.mark.parametrize("case", [*READ_COUNTS, TRANSFORMER_CASE])
def test_deterministic_training_repeats_exactly(case, kernel):
    module, data_module = build_case(case)
    initial_weights = copy.deepcopy(module.state_dict())
    expected = fit_steps(module, data_module, 3, deterministic=True)
    module.load_state_dict(initial_weights)
    torch.testing.assert_close(fit_steps(module, data_module, 3, deterministic=True), expected, rtol=0, atol=0)


def test_lstm_runs_in_float32_under_bf16():
    module, data_module = seqtag.build_modules(*SMALL)
    dtypes = set()
    module.model.encoder.layers[0].forward_rnn.register_forward_hook(lambda _, __, output: dtypes.add(output[0].dtype))
    fit_steps(module, data_module, 1)
    assert dtypes == {torch.float32}


@pytest.mark.parametrize("case", GRAPH_CASES)
def test_graphs_train_as_eager_steps_do(case, monkeypatch, exact_float32):
    monkeypatch.setenv("SEQTAG_CRF_KERNEL", "triton")
    module, data_module = build_case(case, "optimizer.name=sgd", "optimizer.lr=0.1")
    initial_weights = copy.deepcopy(disable_dropout(module).state_dict())
    options = {"precision": "32-true", "accumulate_grad_batches": 2}
    expected = fit_steps(module, data_module, 5, **options)
    module.load_state_dict(initial_weights)
    module.uses_cuda_graphs = True
    torch.testing.assert_close(fit_steps(module, data_module, 5, **options), expected, rtol=1e-3, atol=1e-4)


def test_replayed_graph_does_not_synchronize(monkeypatch):
    monkeypatch.setenv("SEQTAG_CRF_KERNEL", "triton")
    records = [(["Ada", "left", "Oslo"], ["B-PER", "O", "B-LOC"])] * 400  # All batches have one shape.
    overrides = "embedder=scratch", "trainer.cuda_graphs=true", "trainer.batch_sentences=8", "trainer.recasing=0"
    assert list_synchronizations(*seqtag.build_modules(*SMALL, *overrides, train=records, dev=records[:1])) == []


@pytest.mark.parametrize(
    ("choice", "kernel"),
    [
        *((f"model={name}", "numba") for name in ("blstm_cnn_crf", "bilstm_softmax", "span_standard")),
        *((f"task={name}", "numba") for name in ("slu", "zh_ner", "punct")),
        *((choice, "numba") for choice in ("model.cell=gru", "trainer.precision=16-mixed", "embedder=contextual")),
        *((f"model={name}", kernel) for name in ("fsemicrf", "semicrf") for kernel in ("numba", "triton")),
        *((choice, "triton") for choice in ("trainer.precision=16-mixed", "trainer.cuda_graphs=true")),
    ],
    indirect=["kernel"],
)
def test_a_model_learns_on_the_gpu_and_tags_as_on_the_cpu(choice, kernel, monkeypatch):
    device_states = set()
    compute_loss = Model.compute_loss

    def record_device(model, *arguments):
        loss = compute_loss(model, *arguments)
        if model.training:
            device_states.add((loss.device.type, torch.is_autocast_enabled("cuda")))
        return loss

    monkeypatch.setattr(Model, "compute_loss", record_device)
    overrides = [*build_overrides(choice), "optimizer.lr=0.01"] if "embedder" in choice else [choice]
    run = seqtag.train(*overrides, "trainer.max_epochs=12")
    assert device_states == {("cuda", True)} and run.metrics["dev"]["f1"] > 0.3
    on_cpu, on_gpu = (seqtag.load(run.model_dir, device=device)(TEXT) for device in ("cpu", "cuda"))
    assert on_cpu.tags == on_gpu.tags
    tolerance = 0.1 if "contextual" in choice else 0.01  # A CPU quantizes the frozen encoder's activations.
    expected_scores = pytest.approx([span.score for span in on_cpu.spans], abs=tolerance)
    assert [span.score for span in on_gpu.spans] == expected_scores


def test_student_learns_soft_labels_on_the_gpu(ner_run, write):
    path = write("Ada flew to Oslo. Newton wrote to Darwin in London. She met the people of Acme there.")
    data = f"data.dir={SAMPLE}", f"data.unlabelled={path}"
    run = seqtag.train(f"teacher={ner_run.run_dir}", *data, "embedder=scratch", "trainer.max_epochs=12")
    assert run.metrics["dev"]["f1"] > 0.3


def test_parallel_jobs_share_the_gpu(command, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    launcher = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    command("-m", *SMALL, "trainer.max_epochs=1", "trainer.accelerator=cuda", "seed=1,2", "run_dir=out", *launcher)
    assert len(list(tmp_path.glob("out/*/metrics.json"))) == 2


def test_evaluate_accepts_a_cuda_device(command, quick_train):
    run = quick_train()
    assert "overall" in command("evaluate", run.run_dir, SAMPLE / "test.txt", "--device", "cuda").out


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_training_on_two_gpus_learns():
    assert seqtag.train(*SMALL, "trainer.devices=2").metrics["dev"]["f1"] > 0.3
