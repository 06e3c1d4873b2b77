"""The table of input formats. Detection, the format options and the list in docs/formats.md all come from it.

It names functions as `module:function`, so that the argument parser can list the formats without importing a reader.
"""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

from seqtag.core.errors import SeqtagError, suggest_choice

if TYPE_CHECKING:
    from seqtag.data.formats.protocol import Annotations

Kind = Literal["path", "text", "records"]
Use = Literal["tags", "transcripts", "predict", "predict by reader"]


class Format(NamedTuple):
    """An input format.

    Attributes:
        name: Its value of `--format`, `--input-format` and `data.format`.
        kind: The arguments of its functions:
            `path`, a directory or a binary file: `detector(path)` and `reader(path, request)`.
            `text`, a text file or a pipe: `detector(text_file, request)` and `reader(text_file, request)`.
            `records`, JSON values or rows: `detector(values, request)` and `reader(records, source, request)`.
        detector: The function whose result is true for an input in this format. With None, it is never detected.
        reader: The function that returns `Annotations`. It is None if `uses` does not have `tags`.
        page: The link to its documentation, relative to docs/formats.md.
        description: Its entry in the list of formats, in Markdown. It is empty for an alias of the previous format.
        uses: What reads it: tasks with `tags`, tasks on `transcripts`, and `seqtag predict`. With
            `predict by reader`, that command gets its texts from `reader`, and does not stream the file.
    """

    name: str
    kind: Kind
    detector: str | None
    reader: str | None
    page: str
    description: str
    uses: tuple[Use, ...] = ("tags",)

    def read_input(self, *arguments: Any) -> "Annotations":
        """Call the reader.

        Args:
            arguments: The arguments that `kind` specifies.
        """
        return cast("Annotations", _call_function(str(self.reader), arguments))


_ALL_USES: tuple[Use, ...] = ("tags", "transcripts", "predict")
_STREAMED_USES: tuple[Use, ...] = ("tags", "predict")
_READER_USES: tuple[Use, ...] = ("tags", "predict", "predict by reader")

# Within a kind, the first format whose detector matches is selected, so a specific format precedes a general one.
# fmt: off
FORMATS = (
    Format("jsonl", "text", "json_files:is_json_file", "json_files:read_json_file", "#json",
           "JSON or JSON Lines, with tokens and tags, tokens and spans, or a text and spans", _ALL_USES),
    Format("json", "text", None, "json_files:read_json_file", "#json", "", _ALL_USES),
    Format("doccano", "records", None, "records:read_common_records", "span-formats.md#doccano", "doccano's JSONL",
           _STREAMED_USES),
    Format("predictions", "records", "own_predictions:has_predictions", "own_predictions:read_predictions",
           "scoring.md#predictions-are-not-gold", "The `jsonl` output of `seqtag predict`"),
    Format("label-studio", "records", "label_studio_tasks:has_label_studio_tasks",
           "label_studio:read_label_studio_tasks", "span-formats.md#label-studio",
           "Label Studio's JSON, JSON-MIN and CSV", _STREAMED_USES),
    Format("prodigy", "records", "prodigy:has_prodigy_tasks", "prodigy:read_prodigy_tasks",
           "span-formats.md#prodigy", "Prodigy's JSONL, with complete annotations or binary answers", _STREAMED_USES),
    Format("spacy", "path", "spacy_docs:is_doc_bin", "spacy_docs:read_doc_bin", "span-formats.md#spacy",
           "spaCy's `.spacy` files", _READER_USES),
    Format("spacy-json", "records", "spacy_docs:has_spacy_records", "spacy_docs:read_spacy_records",
           "span-formats.md#spacy", "The output of spaCy's `Doc.to_json`, and the training JSON of spaCy 2",
           _READER_USES),
    Format("rasa", "text", "rasa:is_rasa_yaml", "rasa:read_rasa_yaml", "span-formats.md#rasa",
           "Rasa's NLU training data, in YAML or JSON", _READER_USES),
    Format("rasa-json", "records", "rasa:has_rasa_json", "rasa:read_rasa_json", "span-formats.md#rasa", "",
           _READER_USES),
    Format("gliner", "records", "gliner:has_gliner_records", "gliner:read_gliner_records",
           "span-formats.md#other-formats", "GLiNER's training data", _READER_USES),
    Format("dataturks", "records", "dataturks:has_dataturks_records", "dataturks:read_dataturks_records",
           "span-formats.md#other-formats", "Dataturks' JSON"),
    Format("cluener", "records", "cluener:has_cluener_records", "cluener:read_cluener_records",
           "span-formats.md#other-formats", "The JSON of the CLUENER corpus", _STREAMED_USES),
    Format("pubtator", "text", "pubtator:is_pubtator", "pubtator:read_pubtator", "span-formats.md#other-formats",
           "PubTator's titles, abstracts and mentions", _READER_USES),
    Format("webanno", "text", "webanno:is_webanno", "webanno:read_webanno", "#webanno-tsv",
           "WebAnno TSV 3, from WebAnno or INCEpTION", _READER_USES),
    Format("conllu", "text", "table_files:is_conllu_file", "table_files:read_conllu_file", "#conll-u",
           "The format of Universal Dependencies, and CoNLL-U Plus", _ALL_USES),
    Format("word-tag", "text", "table_files:has_word_tags", "table_files:read_word_tag_file",
           "#tags-attached-to-words", "One sentence per line, as in `Ada/PER ran/O`",
           ("tags", "transcripts")),
    Format("csv", "text", "table_files:has_header", "table_files:read_spreadsheet_file",
           "#spreadsheets", "A table, with one token or one sentence per row", _ALL_USES),
    Format("tsv", "text", None, "table_files:read_spreadsheet_file", "#spreadsheets", "", _ALL_USES),
    Format("xlsx", "path", "workbooks:is_workbook", "workbooks:read_workbook", "#excel-workbooks",
           "A sheet of an Excel workbook", _ALL_USES),
    Format("inline-tags", "text", "inline_tags:has_inline_tags", "inline_tags:read_inline_tags",
           "#inline-tags", "One text per line, as in `<PER>Ada</PER> ran`"),
    Format("conll", "text", None, "table_files:read_column_file", "#column-files",
           "Columns, with one token per line. A text file is read as this if no other format is detected.", _ALL_USES),
    Format("parallel", "path", "parallel:find_words_file", "parallel:read_parallel", "intents.md#data",
           "A directory with one sentence per line in `seq.in`, its tags in `seq.out`, and any intent in `label`"),
    Format("brat", "path", "brat:find_annotation_files", "brat:read_brat", "span-formats.md#brat",
           "A directory of `.txt` and `.ann` files"),
    Format("dataset", "path", "hub_datasets:is_dataset", "python_records:read_dataset", "#hugging-face-datasets",
           "A Hugging Face dataset, or a Parquet file", ("tags", "transcripts")),
    Format("prose", "text", None, None, "punctuation.md#training-data",
           "Punctuated text, for `task=punct` and `task=sentence`", ("transcripts",)),
    Format("inline", "text", None, None, "punctuation.md#training-data",
           "Text with marks as tokens, such as `,COMMA`, for the same tasks", ("transcripts",)),
    Format("subtitles", "text", None, None, "punctuation.md#training-data",
           "SRT or WebVTT, for the same tasks or to tag", ("transcripts", "predict")),
    Format("text", "text", None, None, "tagging.md#input-formats", "One text to tag per line", ("predict",)),
    Format("document", "text", None, None, "tagging.md#input-formats", "One text to tag", ("predict",)),
)
# fmt: on


def list_format_names(use: Use) -> list[str]:
    """Return the names of the formats that have a use.

    Args:
        use: An item of `Format.uses`.
    """
    return [entry.name for entry in FORMATS if use in entry.uses]


def get_format(name: str, use: Use) -> Format:
    """Return the format with this name, or raise a `SeqtagError` that suggests a valid name.

    Args:
        name: The value of a format option.
        use: The use that the format must have.
    """
    for entry in FORMATS:
        if entry.name == name and use in entry.uses:
            return entry
    raise SeqtagError(f"There is no format {name!r} for this task. {suggest_choice(name, list_format_names(use))}")


def detect_format(kind: Kind, use: Use, *arguments: Any) -> Format | None:
    """Return the first format whose detector matches an input, or None.

    Args:
        kind: The kind of the input.
        use: The use that the format must have.
        arguments: The detector arguments that `kind` specifies.
    """
    matches: Iterator[Format] = (
        entry
        for entry in FORMATS
        if entry.kind == kind and use in entry.uses and entry.detector and _call_function(entry.detector, arguments)
    )
    return next(matches, None)


def _call_function(name: str, arguments: tuple[Any, ...]) -> Any:
    return resolve_name(f"{__package__}.{name}")(*arguments)
