"""`seqtag suggest`"""

import logging
from argparse import Namespace
from collections.abc import Iterator

from tqdm import tqdm

from seqtag.commands.input_file import open_input_file
from seqtag.commands.prediction_writer import PredictionWriter
from seqtag.commands.text_reader import InputRecord, TextReader
from seqtag.core.errors import SeqtagError
from seqtag.core.prediction import Prediction
from seqtag.data.annotations import read_annotations
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.lines import get_source_name
from seqtag.decoders.thresholds import MIN_THRESHOLD
from seqtag.inference.active_learning import get_text_key, select_texts
from seqtag.inference.loading import load
from seqtag.inference.tagger import Tagger
from seqtag.tasks.read_options import build_column_config

log = logging.getLogger(__name__)


def run_command(arguments: Namespace) -> None:
    """Write the texts of a file that are most useful to annotate next, with the model's predictions.

    Args:
        arguments: The parsed command line.
    """
    tagger = load(arguments.model, device=arguments.device)
    writer = PredictionWriter(tagger, arguments.output_format, joins_lines=True)
    excluded_keys = {key for path in arguments.exclude for key in _read_text_keys(tagger, path)}
    file = open_input_file(arguments, tagger.model_config)
    name = get_source_name(file.path)
    if file.format in ("document", "subtitles"):
        raise SeqtagError(f"{name} is read as {file.format}, which is one text. Give a file with one text per line.")
    reader = TextReader(file, tagger.model_config, arguments.text_field, arguments.token_column)
    predictions = _predict_records(tagger.copy_with_threshold(MIN_THRESHOLD), reader)
    selected = select_texts(predictions, arguments.count, excluded_keys)
    writer.write_predictions(selected)
    writer.finish_output()
    if len(selected) < arguments.count:
        log.warning(
            "%s has only %d distinct text(s) to annotate, and --count is %d.", name, len(selected), arguments.count
        )
    if reader.error_count:
        raise SeqtagError(
            f"{reader.error_count:,} record(s) could not be read, as listed above. The selection is from all others."
        )


def _read_text_keys(tagger: Tagger, path: str) -> Iterator[str]:
    """Yield the key of each document and of each sentence of an annotated file."""
    if tagger.task.is_stream:
        raise SeqtagError(f"--exclude needs records, and task={tagger.task.name} reads a stream of words. Remove it.")
    config = tagger.model_config
    column_config = build_column_config({}, config.column_config)
    request = ReadRequest(
        tagger.task, column_config, config.labels, config.word_tokenizer, role="any", is_column_config_inherited=True
    )
    for document in read_annotations(path, request).documents:
        keys = [get_text_key(sentence.tokens) for sentence in document.sentences]
        yield from (*keys, "".join(keys))


def _predict_records(tagger: Tagger, reader: TextReader) -> Iterator[tuple[InputRecord, Prediction]]:
    with tqdm(unit=" texts", disable=None, leave=False) as progress_bar:
        for batch in reader.read_batches():
            records = [record for record in reader.parse_records(batch) if record.text is not None]
            texts = [record.text for record in records if record.text is not None]
            yield from zip(records, tagger.predict(texts), strict=True)
            progress_bar.update(len(batch))
