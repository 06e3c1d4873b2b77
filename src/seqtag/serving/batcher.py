"""Dynamic batching of concurrent requests, in one queue per size class so that none waits for a much larger one."""

import asyncio
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from seqtag.core.prediction import Prediction
from seqtag.core.threads import get_thread_count
from seqtag.decoders.thresholds import Threshold, resolve_thresholds
from seqtag.inference.inputs import Input
from seqtag.inference.tagger import Tagger
from seqtag.serving.slicing import SlicedBackend

_SIZE_CLASS_BYTES = (2_000, 64_000)
_MAX_BATCH_BYTES = 200_000
# Every tensor operation releases the GIL. While another thread tokenizes, each would wait Python's default 5 ms for it.
_GIL_SWITCH_SECONDS = 0.0002

Encoder = Callable[[list[Prediction]], bytes]
"""Builds the body of a response. It runs outside the event loop."""


class _Job(NamedTuple):
    texts: Sequence[Input]
    byte_count: int
    thresholds: tuple[tuple[str, float], ...]
    encode_response: Encoder
    result: asyncio.Future[bytes]


class Batcher:
    """Schedules requests on one model. The model is warmed up first.

    Small requests run on the model's thread. Each larger size class has a thread of its own for tokenization and
    decoding, and submits its forward passes to the model's thread in short slices.

    Args:
        tagger: The model.
    """

    def __init__(self, tagger: Tagger) -> None:
        self.labels = tagger.model_config.labels
        model_thread = ThreadPoolExecutor(1)
        model_thread.submit(tagger.warm_up).result()
        self.queues = [_BatchQueue(tagger.copy_with_threshold(None), model_thread, nullcontext)]
        # A frozen encoder gives each thread whole passages.
        passage_count = get_thread_count() if tagger.model_config.embedder.traits.has_frozen_encoder else 1
        for _ in _SIZE_CLASS_BYTES:
            queue = _BatchQueue(tagger.copy_with_threshold(None), ThreadPoolExecutor(1), self._shorten_switch_interval)
            predictor = queue.tagger.span_predictor
            predictor.backend = SlicedBackend(predictor.backend, model_thread, queue.is_batch_cancelled, passage_count)
            self.queues.append(queue)
        self._original_switch_interval = sys.getswitchinterval()
        self._sliced_batch_count = 0

    def submit_request(
        self, texts: Sequence[Input], byte_count: int, encode_response: Encoder, threshold: Threshold | None = None
    ) -> asyncio.Future[bytes]:
        """Queue one request, and return the future of its response. Cancelling the future drops the request.

        Args:
            texts: The request's raw texts or token lists.
            byte_count: The size of the request.
            encode_response: Receives one prediction per text.
            threshold: Overrides the tagger's thresholds, for this request.
        """
        thresholds = tuple(resolve_thresholds(threshold, self.labels).items())
        job = _Job(texts, byte_count, thresholds, encode_response, asyncio.get_running_loop().create_future())
        self.queues[bisect_left(_SIZE_CLASS_BYTES, byte_count)].add_job(job)
        return job.result

    @contextmanager
    def _shorten_switch_interval(self) -> Iterator[None]:
        self._sliced_batch_count += 1
        sys.setswitchinterval(_GIL_SWITCH_SECONDS)
        try:
            yield
        finally:
            self._sliced_batch_count -= 1
            if not self._sliced_batch_count:
                sys.setswitchinterval(self._original_switch_interval)


class _BatchQueue:
    """Collects jobs while the previous batch runs on `executor`. A job in an idle queue starts immediately."""

    def __init__(
        self, tagger: Tagger, executor: Executor, batch_context: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self.tagger = tagger
        self.executor = executor
        self.batch_context = batch_context
        self.jobs: dict[asyncio.Future[bytes], _Job] = {}
        self.running_jobs: list[_Job] = []
        self.worker: asyncio.Task[None] | None = None

    def add_job(self, job: _Job) -> None:
        self.jobs[job.result] = job
        job.result.add_done_callback(lambda result: self.jobs.pop(result, None))  # It can be cancelled while queued.
        if self.worker is None or self.worker.done():
            self.worker = asyncio.create_task(self._process_jobs())

    def is_batch_cancelled(self) -> bool:
        return all(job.result.cancelled() for job in self.running_jobs)

    async def _process_jobs(self) -> None:
        loop = asyncio.get_running_loop()
        while batches := self._take_batches():
            for jobs in batches:
                self.running_jobs = jobs
                with self.batch_context():
                    outcomes = await loop.run_in_executor(self.executor, self._run_jobs, jobs)
                for job, outcome in zip(jobs, outcomes, strict=True):
                    if job.result.cancelled():
                        continue
                    if isinstance(outcome, Exception):
                        job.result.set_exception(outcome)
                    else:
                        job.result.set_result(outcome)
        self.running_jobs = []

    def _take_batches(self) -> list[list[_Job]]:
        """Remove the oldest jobs, up to `_MAX_BATCH_BYTES`, and group them by their thresholds."""
        batches: dict[object, list[_Job]] = defaultdict(list)
        byte_count = 0
        for key, job in list(self.jobs.items()):
            byte_count += job.byte_count
            if batches and byte_count > _MAX_BATCH_BYTES:
                break
            batches[job.thresholds].append(self.jobs.pop(key))
        return list(batches.values())

    def _run_jobs(self, jobs: list[_Job]) -> list[bytes | Exception]:
        """Return each job's response or exception. If a batch fails, each job is retried alone to isolate it."""
        try:
            tagger = self.tagger.copy_with_threshold(dict(jobs[0].thresholds)) if jobs[0].thresholds else self.tagger
            predictions = iter(tagger.predict([text for job in jobs for text in job.texts]))
            return [job.encode_response([next(predictions) for _ in job.texts]) for job in jobs]
        except Exception as error:
            if len(jobs) == 1 or self.is_batch_cancelled():
                return [error] * len(jobs)
            return [outcome for job in jobs for outcome in self._run_jobs([job])]
