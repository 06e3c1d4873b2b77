"""`seqtag export`"""

from argparse import Namespace
from pathlib import Path

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document
from seqtag.data.config import ColumnConfig
from seqtag.export.onnx_directory import export_model
from seqtag.export.speed import measure_rates
from seqtag.inference.evaluation import evaluate_documents
from seqtag.inference.model_directory import read_model_config
from seqtag.inference.model_evaluation import read_gold_annotations
from seqtag.tasks.read_options import build_column_config
from seqtag.tasks.task import get_task


def run_command(arguments: Namespace) -> None:
    """Export a model to ONNX. With `--int8`, also print how quantization changes its F1 and speed.

    Args:
        arguments: The parsed command line.
    """
    if arguments.data is not None and not arguments.int8:
        raise SeqtagError("--data is what --int8 is measured on, and has no effect without it. Add --int8, or omit it.")
    documents = _read_evaluation_documents(arguments.model, arguments.data) if arguments.int8 else []
    taggers = export_model(arguments.model, Path(arguments.out).expanduser(), int8=arguments.int8)
    if arguments.int8:
        f1, int8_f1 = (
            100 * evaluate_documents(tagger, documents).counts.compute_split_scores()["f1"] for tagger in taggers
        )
        rate, int8_rate = measure_rates(taggers, documents)
        print(f"F1 {f1:.2f} -> {int8_f1:.2f} with int8 ({int8_f1 - f1:+.2f})")
        print(f"tokens/s {rate:,.0f} -> {int8_rate:,.0f} with int8 ({int8_rate / rate:.2f}x)")


def _read_evaluation_documents(model_path: str, data_path: str | None) -> list[Document]:
    """Read `data_path`, or else the gold tags in the run's dev predictions, which hold no features or vectors."""
    model_directory, model_config = read_model_config(model_path)
    if data_path is not None:
        column_config = build_column_config({}, model_config.column_config)
        return read_gold_annotations(model_config, data_path, column_config, is_inherited=True).documents
    dev_path = next(model_directory.absolute().parent.glob("dev_predictions.*"), None)
    if dev_path is None or not get_task(model_config.task).has_plain_word_input(model_config):
        raise SeqtagError("--int8 can cost accuracy, so it needs annotated data to measure that. Add --data FILE.")
    column_config = ColumnConfig(tag_column=1 if dev_path.suffix == ".conll" else None)
    return read_gold_annotations(model_config, dev_path, column_config, is_inherited=False).documents
