"""Running an exported model with ONNX Runtime."""

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakSet

from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.core.fork_guard import defer_fork
from seqtag.core.records import Passage
from seqtag.core.threads import get_thread_count
from seqtag.features.batches import Arrays
from seqtag.features.saved_files import read_arrays
from seqtag.features.token_features import TokenFeatures
from seqtag.inference.backend import InferenceBackend
from seqtag.inference.model_directory import DECODER_FILE, GRAPH_FILE, read_model_config, report_broken_directory
from seqtag.models.config import ModelConfig
from seqtag.models.features import get_vector_table, load_features

_ATTENTION_BATCH_SIZE = 1024  # The graph pads a batch's sentences to the longest, and holds a score for each pair.
_open_sessions: WeakSet[Any] = WeakSet()


class OnnxBackend(InferenceBackend):
    """Runs the graph of an ONNX directory on the CPU, without torch.

    Args:
        directory: A directory that `seqtag export` wrote.
        model_config: Its config, if the caller has read it and so verified the directory's checksums.
    """

    def __init__(self, directory: Path, model_config: ModelConfig | None = None) -> None:
        if model_config is None:
            directory, model_config = read_model_config(directory)
        self.directory = directory.absolute()
        self.model_config = model_config
        with report_broken_directory():
            self.features = load_features(model_config.embedder, model_config, directory)
            self.decoder_parameters = read_arrays(directory / DECODER_FILE)
            self.session = _open_session(directory / GRAPH_FILE)
        self.process_id = os.getpid()
        architecture = self.model_config.model
        self.token_features = TokenFeatures(self.model_config.features, word_boundaries=architecture.word_boundaries)
        self.input_names = [graph_input.name for graph_input in self.session.get_inputs()]
        self.output_names = [graph_output.name for graph_output in self.session.get_outputs()]
        self.batch_size = self.features.batch_size if architecture.attention == "none" else _ATTENTION_BATCH_SIZE

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be pickled, so the other process opens the directory."""
        return OnnxBackend, (self.directory,)

    @override
    def get_input_size(self, passage: Passage) -> int:
        return self.features.measure_passage(passage)

    @override
    def __call__(self, passages: Sequence[Passage]) -> Arrays:
        with defer_fork():
            if self.process_id != os.getpid():  # The inherited session's thread pool has no threads.
                self.session = _open_session(self.directory / GRAPH_FILE)
                self.process_id = os.getpid()
            arrays = self.features(passages) | self.token_features(passages) | get_vector_table(self.features)
            outputs = self.session.run(self.output_names, {name: arrays[name] for name in self.input_names})
        return dict(zip(self.output_names, outputs, strict=True))


def _open_session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # The library would count the machine's cores, and not those that this process may use.
    options.intra_op_num_threads = get_thread_count()
    with defer_fork():
        try:
            session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # The library's errors have no common base class.
            raise SeqtagError(f"{path} is not readable: {str(error)[:200]}") from None
        _open_sessions.add(session)
    return session


def _leak_inherited_sessions() -> None:
    """Keep a forked child from destroying its parent's sessions: the destructor joins threads that do not exist."""
    for session in _open_sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak_inherited_sessions)
