"""`seqtag audit`"""

import sys
from argparse import Namespace

from seqtag.commands.audit_writer import AuditWriter
from seqtag.core.errors import SeqtagError
from seqtag.data.config import DEFAULT_UNKNOWN_TAG
from seqtag.models.span_limits import report_unreachable_spans
from seqtag.reports.label_errors import MIN_PROBABILITY, rank_records
from seqtag.tasks.task import get_task
from seqtag.training.model_factory import build_model_config
from seqtag.training.out_of_fold import compose_fold_config, predict_out_of_fold
from seqtag.training.resource_cache import ResourceCache


def run_command(arguments: Namespace) -> None:
    """Write the records of an annotated file that are most likely to be mislabelled, with suggested fixes.

    Args:
        arguments: The parsed command line.
    """
    config = compose_fold_config(arguments.file, arguments.overrides)
    corpus = ResourceCache().get_corpus(config)
    if not corpus.labels:
        raise SeqtagError(f"{arguments.file} has only intents, and audit checks spans and token labels.")
    model_config = build_model_config(config, corpus)
    report_unreachable_spans(arguments.file, corpus.train, model_config.model, config.decoder.name)
    alternatives = predict_out_of_fold(config, model_config, corpus, MIN_PROBABILITY)
    records = rank_records(corpus.train, alternatives, model_config.model)[: arguments.count]
    unknown_tag = config.data.unknown_tag or DEFAULT_UNKNOWN_TAG
    writer = AuditWriter(corpus.word_tokenizer, get_task(config.task).scheme, unknown_tag)
    sys.stdout.write(writer.format_records(records, arguments.output_format))
