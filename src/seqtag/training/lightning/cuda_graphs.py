"""Replaying a step's forward and backward passes as one CUDA graph, in place of hundreds of kernel launches."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from seqtag.core.errors import SeqtagError
from seqtag.models.embedders.number import NumberEmbedder
from seqtag.models.embedders.word import CompositeWordEmbedder
from seqtag.models.encoders.recurrent import RecurrentEncoder
from seqtag.models.heads.chain import ChainHead
from seqtag.models.model import Model
from seqtag.nn.characters import CharacterRNN
from seqtag.structs.chain.device_ops import MAX_TAGS, is_triton_selected
from seqtag.structs.ops import move_to_device

_WARMUP_STEP_COUNT = 2  # cuDNN, cuBLAS and Triton initialize themselves in calls that cannot be captured.


def check_graph_support(model: Model, *, is_single_gpu: bool, precision: str | int) -> None:
    """Raise unless the step of `model` can be captured.

    Args:
        model: The model to train.
        is_single_gpu: Whether it trains on exactly one CUDA device.
        precision: Lightning's name of the precision.
    """
    head = model.head
    encoder = model.encoder
    requirements = {
        "a built-in token model, such as model=blstm_cnn_crf": isinstance(head, ChainHead),
        "a built-in embedder other than transformer": isinstance(
            model.embedder, CompositeWordEmbedder | NumberEmbedder
        ),
        "model.chars=cnn or none": not any(isinstance(layer, CharacterRNN) for layer in model.modules()),
        "encoder=recurrent, with model.attention=none and model.streams=false": (
            isinstance(encoder, RecurrentEncoder) and encoder.attention is None and encoder.streams is None
        ),
        "exactly one CUDA device": is_single_gpu,
        # A graph holds the backward pass, which would run before float16's loss scaling.
        "trainer.precision=bf16-mixed or 32-true": precision in ("bf16-mixed", "32-true", 32),
        f"SEQTAG_CRF_KERNEL=triton and at most {MAX_TAGS} tags, or model.output=softmax": (
            not isinstance(head, ChainHead) or head.has_token_loss or is_triton_selected(len(head.tags.names))
        ),
    }
    if unmet := [requirement for requirement, is_met in requirements.items() if not is_met]:
        raise SeqtagError(f"trainer.cuda_graphs=true needs {'; '.join(unmet)}. Change that, or set it to false.")


class StepGraphs:
    """Captures one graph for each shape of batch. All graphs share their working memory and their output buffers.

    Args:
        compute_losses: Returns the scalar to differentiate and the scalar to report. It must not use the host's memory.
        parameters: The parameters. Their storage must not move while this object is in use.
    """

    def __init__(
        self, compute_losses: Callable[[Mapping[str, Tensor]], tuple[Tensor, Tensor]], parameters: Iterable[Tensor]
    ) -> None:
        self.compute_losses = compute_losses
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.gradients = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.losses = self.gradients[0].new_zeros(2)
        self.steps: dict[tuple[torch.Size, ...], tuple[dict[str, Tensor], Callable[[], None]]] = {}
        self._stream_and_pool: tuple[torch.cuda.Stream, Any] | None = None

    def replay_step(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return the result of `compute_losses`. Call `backward` on its first element before the next step.

        Args:
            batch: A result of `pad_to_bucket`.
        """
        device = self.losses.device
        shapes = tuple(tensor.shape for tensor in batch.values())
        if shapes not in self.steps:
            inputs = {name: move_to_device(tensor, device).clone() for name, tensor in batch.items()}
            self.steps[shapes] = inputs, self._capture_graph(partial(self._run_step, inputs))
        inputs, replay_graph = self.steps[shapes]
        for name, tensor in batch.items():
            inputs[name].copy_(move_to_device(tensor, device))
        replay_graph()
        # The result is a leaf. An autograd path to the parameters would tie them to the default stream, on which a
        # later capture must not depend.
        objective = self.losses[0].clone().requires_grad_()
        objective.register_hook(self._accumulate_gradients)
        return objective, self.losses[1].clone()

    def _run_step(self, inputs: Mapping[str, Tensor]) -> None:
        objective, loss = self.compute_losses(inputs)
        with torch.autocast(objective.device.type, enabled=False):
            torch._foreach_copy_(self.gradients, torch.autograd.grad(objective, self.parameters))
        self.losses.copy_(torch.stack([objective.detach(), loss.detach()]))

    def _capture_graph(self, run_step: Callable[[], None]) -> Callable[[], None]:
        """Return a function that replays `run_step`. A capture does not advance the random generator."""
        if self._stream_and_pool is None:
            self._stream_and_pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        stream, pool = self._stream_and_pool
        graph = torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        # A weight cast that autocast cached in the warm-up would stay outside the graph, and become stale.
        cache_context = torch.autocast("cuda", torch.bfloat16, torch.is_autocast_enabled("cuda"), cache_enabled=False)
        with torch.random.fork_rng([self.losses.device]), cache_context:
            with torch.cuda.stream(stream):
                for _ in range(_WARMUP_STEP_COUNT):
                    run_step()
            with torch.cuda.graph(graph, pool, stream):
                run_step()
        return graph.replay

    def _accumulate_gradients(self, scale: Tensor) -> None:
        for parameter, gradient in zip(self.parameters, torch._foreach_mul(self.gradients, scale), strict=True):
            parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient
