"""The arguments of every command."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence

from seqtag import __version__
from seqtag.commands.argument_types import ThresholdAction, build_list_parser, parse_column, parse_positive_integer
from seqtag.core.errors import SeqtagError, suggest_choice
from seqtag.data.formats.registry import list_format_names

_DEFAULT_COMMAND = "train"
_EXAMPLES = """\
examples:
  seqtag task=ner data.dir=corpus run_dir=out
  seqtag predict out --text "Ada flew to Oslo."
  seqtag evaluate out test.txt

`seqtag COMMAND --help` lists the options of a command."""

_SETTINGS_HELP = """\
common settings:
  task=       ner, pos, chunk, zh_ner, slu, punct, sentence, cumsum
  model=      blstm_cnn_crf, bilstm_crf, bilstm_softmax, multi_attention, punct_attentive,
              transformer_crf, span_standard, gss, fsemicrf, semicrf
  decoder=    viterbi, argmax, greedy, global, global_mean, nested
  embedder=   auto, contextual, subword, scratch, vectors (embedder.path=FILE),
              transformer (embedder.name=NAME), numbers (for task=cumsum)
  recipe=     default, accurate, fast, original
  callbacks=  early_stopping, learning_rate_monitor
  +experiment=NAME, a file in conf/experiment/ or in experiment/ under --config-dir
  encoder=, head=, decoder= and embedder= also accept the name of a registered component
  data.dir=DIRECTORY, or data.train=FILE data.dev=FILE data.test=FILE
  run_dir=DIRECTORY  resume=RUN  init_from=MODEL  teacher=MODEL
  seed=1  trainer.max_epochs=5  trainer.devices=2
  with -m: hydra/launcher=joblib, hydra/launcher=submitit_slurm, hydra/sweeper=optuna

Without data, a run trains on a small bundled sample. `--cfg job` prints every setting."""

_ANNOTATION_TOOLS = ["doccano", "label-studio", "prodigy"]


def parse_arguments(argv: Sequence[str]) -> Namespace:
    """Parse a command line. Without a command name, the command is `train`.

    Args:
        argv: The arguments after the program name.
    """
    parser, command_parsers = _build_parsers()
    if argv and argv[0] in ("-h", "--help", "--version"):
        return parser.parse_args(argv)
    command = _DEFAULT_COMMAND
    if argv and argv[0] in command_parsers:
        command = argv[0]
        argv = argv[1:]
    elif argv and "=" not in argv[0] and not argv[0].startswith(("-", "~")):
        raise SeqtagError(f"There is no command {argv[0]!r}. {suggest_choice(argv[0], command_parsers)}")
    # Only a parser without subparsers accepts options between positional arguments, as in `seed=1,2 -m task=pos`.
    return command_parsers[command].parse_intermixed_args(argv, Namespace(command=command))


def _build_parsers() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    """Return the top-level parser, and the subparser of each command by name."""
    parser = ArgumentParser(
        "seqtag",
        description="Sequence labelling with CRF and span models.",
        epilog=f"{_EXAMPLES}\n\n{_SETTINGS_HELP}",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"seqtag {__version__}")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, summary, add_arguments in (
        ("train", "train a model (the default command)", _add_train_arguments),
        ("predict", "tag text", _add_predict_arguments),
        ("evaluate", "score a model on an annotated file", _add_evaluate_arguments),
        ("compare", "test whether a new model is better than an old one", _add_compare_arguments),
        ("score", "score a file of predictions", _add_score_arguments),
        ("inspect", "describe and validate a corpus", _add_inspect_arguments),
        ("audit", "find the records that are most likely to be mislabelled", _add_audit_arguments),
        ("suggest", "select the texts to annotate next", _add_suggest_arguments),
        ("convert", "write annotations in another format", _add_convert_arguments),
        ("save", "copy a model, with rules or thresholds", _add_save_arguments),
        ("export", "export a model to ONNX", _add_export_arguments),
        ("serve", "tag text over HTTP", _add_serve_arguments),
        ("report", "print the table of a sweep", _add_report_arguments),
    ):
        add_arguments(subparsers.add_parser(name, help=summary, formatter_class=RawDescriptionHelpFormatter))
    return parser, subparsers.choices


def _add_train_arguments(parser: ArgumentParser) -> None:
    parser.description = "Train a model."
    parser.epilog = _SETTINGS_HELP
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="train each combination of KEY=A,B,C")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the resolved config instead of training")
    parser.add_argument("--resolve", action="store_true", help="accepted with --cfg, which always resolves")
    parser.add_argument("-cd", "--config-dir", metavar="DIRECTORY", help="a directory of your own config groups")
    parser.add_argument("-cp", "--config-path", metavar="DIRECTORY", help="the directory of the primary config file")
    parser.add_argument("-cn", "--config-name", metavar="NAME", help="the primary config file; config by default")


def _add_predict_arguments(parser: ArgumentParser) -> None:
    parser.description = "Tag raw text. Each line of a file is one text; on a terminal, no file gives a prompt."
    _add_model_arguments(parser)
    parser.add_argument("file", nargs="?", metavar="FILE", help="a text file, or - for standard input")
    parser.add_argument("--text", help="a text to tag, instead of a file")
    _add_text_reader_arguments(parser)
    parser.add_argument(
        "--lookahead", type=int, metavar="N", help="for a live transcript: write each word within N further words"
    )
    parser.add_argument("--output-format", choices=["text", "jsonl", "conll", "html", "redacted", *_ANNOTATION_TOOLS])
    parser.add_argument(
        "--redact-labels",
        type=build_list_parser(str),
        action="extend",
        metavar="PER,LOC",
        help="all labels by default",
    )


def _add_evaluate_arguments(parser: ArgumentParser) -> None:
    parser.description = "Score a model on an annotated file. Columns are read as they were in training."
    _add_model_arguments(parser)
    parser.add_argument("file", metavar="FILE", help="an annotated file")
    parser.add_argument("--report", metavar="FILE", help="also write an HTML report")
    parser.add_argument(
        "--feature-columns", type=build_list_parser(parse_column), metavar="N,N", help="if they differ from training"
    )
    _add_reader_arguments(parser)
    _add_json_argument(parser)


def _add_compare_arguments(parser: ArgumentParser) -> None:
    parser.description = "Compare two models on one file. The exit status is 1 if NEW is significantly worse."
    parser.add_argument("old_model", metavar="OLD", help="a run directory or a model directory")
    parser.add_argument("new_model", metavar="NEW", help="another one, of the same task")
    parser.add_argument("file", metavar="FILE", help="an annotated file that neither model was trained on")
    parser.add_argument("--count", type=parse_positive_integer, metavar="N", help="of spans to list; 10 by default")
    _add_device_argument(parser)
    _add_reader_arguments(parser)
    _add_json_argument(parser)


def _add_score_arguments(parser: ArgumentParser) -> None:
    parser.description = "Score predictions by conlleval's rules; tags with no B- or I- are scored per token."
    parser.add_argument("gold", metavar="FILE", help="gold annotations in any format; alone, with predicted tags too")
    parser.add_argument("predicted", nargs="?", metavar="PREDICTED", help="predictions for the same text")
    parser.add_argument("--strict", action="store_true", help="count only spans that are well formed")
    _add_task_argument(parser)
    _add_reader_arguments(parser)
    parser.add_argument("--predicted-column", type=parse_column, metavar="N", help="if it differs from --tag-column")
    parser.add_argument("--output-format", choices=["table", "conlleval"], default="table", help="table by default")
    _add_json_argument(parser)


def _add_inspect_arguments(parser: ArgumentParser) -> None:
    parser.description = "Describe annotated data, and list its likely errors."
    parser.add_argument("path", metavar="PATH", help="a file, or a directory of splits")
    _add_task_argument(parser)
    _add_reader_arguments(parser)
    _add_json_argument(parser)


def _add_audit_arguments(parser: ArgumentParser) -> None:
    parser.description = "Rank records by how likely their labels are wrong, by cross-validation, and suggest fixes."
    parser.add_argument("file", metavar="FILE", help="an annotated file or directory")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for training, such as task=pos")
    parser.add_argument("--count", type=parse_positive_integer, default=50, metavar="N", help="50 by default")
    parser.add_argument("--output-format", choices=["text", "jsonl", *_ANNOTATION_TOOLS], default="text")


def _add_suggest_arguments(parser: ArgumentParser) -> None:
    parser.description = "Select uncertain, varied texts to annotate next, and write them with predictions."
    parser.add_argument("model", metavar="MODEL", help="a run directory or a model directory")
    parser.add_argument("file", metavar="FILE", help="unannotated texts, or - for standard input")
    parser.add_argument("--count", type=parse_positive_integer, default=100, metavar="N", help="100 by default")
    parser.add_argument("--exclude", action="append", default=[], metavar="FILE", help="annotated texts; repeatable")
    formats = ["jsonl", "text", "html", *_ANNOTATION_TOOLS]
    parser.add_argument("--output-format", choices=formats, default="jsonl", help="jsonl by default")
    _add_text_reader_arguments(parser)
    _add_device_argument(parser)


def _add_convert_arguments(parser: ArgumentParser) -> None:
    parser.description = "Write annotations or predictions in another format."
    parser.add_argument("file", metavar="IN", help="an annotated file or directory")
    parser.add_argument("out", metavar="OUT", help="a new file or directory, or - for standard output")
    formats = ["conll", "conllu", "parallel", "csv", "tsv", "jsonl", *_ANNOTATION_TOOLS, "brat", "dataset"]
    parser.add_argument("--to", required=True, choices=formats, metavar="FORMAT", help=", ".join(formats))
    parser.add_argument(
        "--scheme", type=str.upper, choices=["BIO", "IOB1", "BIOES", "BILOU", "BMES"], help="BIO by default"
    )
    parser.add_argument("--drop-overlaps", action="store_true", help="keep the outermost, in a format with tags")
    _add_task_argument(parser)
    _add_reader_arguments(parser)


def _add_save_arguments(parser: ArgumentParser) -> None:
    parser.description = (
        "Write a copy of a model directory that has these rules, thresholds and decoder as its defaults."
    )
    _add_model_arguments(parser, with_device=False)
    parser.add_argument("out", metavar="OUT", help="a new directory")


def _add_export_arguments(parser: ArgumentParser) -> None:
    parser.description = "Write a model directory that runs on ONNX Runtime, without torch."
    parser.add_argument("model", metavar="MODEL", help="a run directory or a model directory")
    parser.add_argument("out", metavar="OUT", help="a new directory")
    parser.add_argument("--int8", action="store_true", help="quantise, and print the change in F1 and speed")
    parser.add_argument("--data", metavar="FILE", help="annotated data to measure that on; the run's dev by default")


def _add_serve_arguments(parser: ArgumentParser) -> None:
    parser.description = "Tag over HTTP. There is no authentication, so any client that reaches --host can use it."
    _add_model_arguments(parser)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=5000, help="5000 by default; 0 selects a free port")
    parser.add_argument(
        "--max-body", type=parse_positive_integer, default=2_000_000, metavar="BYTES", help="request size limit"
    )
    parser.add_argument(
        "--max-queue", type=parse_positive_integer, default=1000, metavar="N", help="request queue limit"
    )


def _add_report_arguments(parser: ArgumentParser) -> None:
    parser.description = "Compare the runs of a sweep, finished or not."
    parser.add_argument("sweep_directory", metavar="SWEEP_DIR", help="the sweep's run_dir")
    parser.add_argument("--format", choices=["text", "markdown", "csv", "latex", "svg"], default="text")


def _add_task_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--task", metavar="NAME", help="read the data as this task does")


def _add_text_reader_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--input-format",
        choices=list_format_names("predict"),
        help="detected by default; text has one text per line, and document is one text",
    )
    parser.add_argument("--text-field", metavar="KEY", help="the key or column of a record's text; text by default")
    parser.add_argument(
        "--token-column", type=parse_column, metavar="N", help="in a column file: a column name, or a zero-based index"
    )
    _add_encoding_argument(parser)


def _add_reader_arguments(parser: ArgumentParser) -> None:
    format_names = ", ".join(dict.fromkeys([*list_format_names("tags"), *list_format_names("transcripts")]))
    parser.add_argument("--format", "--input-format", metavar="NAME", help=f"detected by default: {format_names}")
    parser.add_argument("--token-column", type=parse_column, metavar="N", help="a column name, or a zero-based index")
    parser.add_argument("--tag-column", type=parse_column, metavar="N", help="a name or an index; -1 is the last")
    parser.add_argument(
        "--tag-names", type=build_list_parser(str), metavar="O,B-X,...", help="the names of integer tags"
    )
    parser.add_argument("--unknown-tag", metavar="TAG", help="marks an unannotated token; ? by default")
    _add_encoding_argument(parser)


def _add_model_arguments(parser: ArgumentParser, *, with_device: bool = True) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run directory, a model directory or hf://USER/NAME")
    parser.add_argument("--decoder", metavar="NAME", help="replaces the decoder that the model was saved with")
    parser.add_argument(
        "--threshold",
        action=ThresholdAction,
        metavar="P",
        help="the minimum confidence of a span, 0.01 to 1; per label as PER=0.9,LOC=0.5",
    )
    parser.add_argument(
        "--rules", action="append", metavar="FILE", help="phrases and regular expressions, as JSON Lines"
    )
    if with_device:
        _add_device_argument(parser)


def _add_device_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", metavar="NAME", help="cpu by default, or a GPU such as cuda:0")


def _add_encoding_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="of the input; UTF-8 by default")


def _add_json_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, with scores as fractions")
