"""`seqtag predict`"""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from tqdm import tqdm

from seqtag.commands.input_file import InputFile, open_input_file
from seqtag.commands.model_options import load_tagger
from seqtag.commands.prediction_writer import PredictionWriter
from seqtag.commands.text_reader import BATCH_CHARACTERS, InputRecord, PendingRecord, TextReader
from seqtag.core.errors import SeqtagError
from seqtag.core.prediction import check_redacted_labels
from seqtag.data.formats.json_values import JSON_LINES
from seqtag.data.formats.subtitles import SubtitleDocument
from seqtag.data.formats.whisper import WhisperDocument, has_timed_list
from seqtag.data.lines import find_encoding_error, get_file_suffix, get_source_name
from seqtag.inference.inputs import read_input
from seqtag.inference.tagger import Tagger
from seqtag.tasks.punctuation import BULK_LOOKAHEAD
from seqtag.tasks.read_options import format_flag


def run_command(arguments: Namespace) -> None:
    """Tag `--text`, a file, standard input or interactive input, and write the results to standard output.

    Args:
        arguments: The parsed command line.
    """
    if arguments.text is not None and arguments.file is not None:
        raise SeqtagError("Give a file or --text, not both.")
    is_direct_input = arguments.text is not None or (arguments.file is None and sys.stdin.isatty())
    if is_direct_input:
        _check_direct_input_options(arguments)
    tagger = load_tagger(arguments)
    if arguments.output_format == "conll" and tagger.span_predictor.decoder_name == "nested":
        raise SeqtagError("Columns cannot hold nested spans. Use --output-format jsonl, or --decoder greedy.")
    _check_redaction_options(tagger, arguments)
    if is_direct_input:
        read_input("", tagger.model_config)
        writer = _create_writer(tagger, arguments, "text")
        _tag_texts(writer, _read_prompt_lines() if arguments.text is None else [arguments.text])
    else:
        _tag_file(tagger, arguments)


def _create_writer(
    tagger: Tagger, arguments: Namespace, default_format: str, *, joins_lines: bool = False
) -> PredictionWriter:
    output_format = arguments.output_format or default_format
    return PredictionWriter(tagger, output_format, joins_lines=joins_lines, redacted_labels=arguments.redact_labels)


def _check_redaction_options(tagger: Tagger, arguments: Namespace) -> None:
    if arguments.output_format == "redacted":
        if tagger.task.output != "spans":
            raise SeqtagError(f"A model of task={tagger.task.name} predicts no spans to redact. Use one of task=ner.")
        check_redacted_labels(arguments.redact_labels or (), tagger.labels)
    elif arguments.redact_labels is not None:
        raise SeqtagError("--redact-labels has no effect without --output-format redacted. Add that, or remove it.")


def _check_direct_input_options(arguments: Namespace) -> None:
    options = ["text_field", "token_column", "encoding", "lookahead"]
    if arguments.input_format not in ("text", "document"):
        options.append("input_format")
    for name in options:
        if getattr(arguments, name) is not None:
            raise SeqtagError(f"{format_flag(name)} has no effect on --text or the prompt. Give a file.")


def _tag_file(tagger: Tagger, arguments: Namespace) -> None:
    file = open_input_file(arguments, tagger.model_config)
    writer = _create_writer(tagger, arguments, "text")
    if arguments.lookahead is not None and not (file.format == "document" and _is_restoring_text(writer)):
        raise SeqtagError("--lookahead needs a model of task=punct, --input-format document and text output.")
    if file.format == "document":
        lines = file.read_checked_lines() if _is_restoring_text(writer) else file.read_bounded_lines()
        _tag_long_text(writer, (line + "\n" for _, line in lines), arguments.lookahead)
        return
    if _is_restoring_text(writer) and arguments.text_field is None and (document := _read_whisper_document(file)):
        print(_tag_document(writer.tagger, document))
        return
    if file.format == "subtitles":
        _tag_subtitles(writer, file)
        return
    reader = TextReader(file, tagger.model_config, arguments.text_field, arguments.token_column)
    default_format = "jsonl" if reader.record_type in ("json line", "value") else "text"
    _tag_records(_create_writer(tagger, arguments, default_format, joins_lines=True), reader)


def _read_whisper_document(file: InputFile) -> WhisperDocument | None:
    """Return the file as a speech recognizer's result. If it is not one, its lines can still be read."""
    is_candidate = file.format in ("json", "subtitles") and get_file_suffix(file.path) not in JSON_LINES
    if not is_candidate or not has_timed_list(file.head):
        return None
    lines = list(file.read_bounded_lines())
    file.lines = iter(lines)
    return WhisperDocument.from_content("\n".join(line for _, line in lines))


def _tag_subtitles(writer: PredictionWriter, file: InputFile) -> None:
    lines = [line for _, line in file.read_bounded_lines()]
    document = SubtitleDocument(lines, get_source_name(file.path), speech_only=writer.tagger.task.restores_text)
    if writer.format != "text":
        _tag_texts(writer, document.texts)
    elif lines:
        print(_tag_document(writer.tagger, document))


def _tag_document(tagger: Tagger, document: SubtitleDocument | WhisperDocument) -> str:
    return document.format_content(
        ["".join(tagger.punctuate(text)) if tagger.task.restores_text else str(tagger(text)) for text in document.texts]
    )


def _tag_texts(writer: PredictionWriter, texts: Iterable[str]) -> None:
    for text in texts:
        if find_encoding_error(text, None):
            raise SeqtagError("The text is not UTF-8. Set the terminal's encoding, or give a file.")
        writer.write_predictions([InputRecord(read_input(text, writer.tagger.model_config), {})])
    writer.finish_output()


def _is_restoring_text(writer: PredictionWriter) -> bool:
    return writer.format == "text" and writer.tagger.task.restores_text


def _tag_long_text(writer: PredictionWriter, chunks: Iterable[str], lookahead: int | None = None) -> None:
    if _is_restoring_text(writer):
        for piece in writer.tagger.punctuate(chunks, BULK_LOOKAHEAD if lookahead is None else lookahead):
            print(piece, end="", flush=True)
    else:
        _tag_texts(writer, ["".join(chunks).removesuffix("\n")])


def _tag_records(writer: PredictionWriter, reader: TextReader) -> None:
    def is_long_transcript(record: PendingRecord) -> bool:
        is_long = reader.record_type == "line" and len(record[1]) > BATCH_CHARACTERS
        return is_long and _is_restoring_text(writer) and not find_encoding_error(record[1], None)

    # Threads wait for each other at the end of a batch. A model that uses them is fast enough for larger ones.
    is_concurrent = writer.tagger.span_predictor.backend.runs_concurrently
    # Results on the same terminal would corrupt the progress bar, and they already indicate progress.
    with tqdm(unit=" texts", disable=sys.stdout.isatty() or None, leave=False) as progress_bar:
        for batch in reader.read_batches(5 * BATCH_CHARACTERS if is_concurrent else BATCH_CHARACTERS):
            for is_long, records in groupby(batch, is_long_transcript):
                if is_long:
                    for _, line in records:
                        _tag_long_text(writer, [line, "\n"])
                else:
                    writer.write_predictions(reader.parse_records(records))
            progress_bar.update(len(batch))
    writer.finish_output()
    if reader.error_count:
        raise SeqtagError(
            f"{reader.error_count:,} record(s) could not be read, as listed above. All others are tagged."
        )


def _read_prompt_lines() -> Iterator[str]:
    print("Type a text and press Enter. Ctrl-D ends.", file=sys.stderr)
    with suppress(EOFError):
        while True:
            print("> ", end="", file=sys.stderr, flush=True)
            yield input()
    print(file=sys.stderr)
