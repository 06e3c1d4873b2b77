"""The applicability table: which settings have no effect, given the others."""

from seqtag.data.config import DataConfig
from seqtag.data.splits import find_splits
from seqtag.models.embedders.config import get_embedder_traits
from seqtag.models.registry import is_built_in
from seqtag.tasks.task import get_task
from seqtag.training.config.schema import RunConfig

NEUTRAL_VALUES = {
    "model.streams": False,
    "trainer.word_prediction": 0.0,
    "trainer.recasing": 0.0,
    "trainer.word_noise": 0.0,
}
"""The value that disables each switch, for when a task, model or recipe enables it and it cannot apply."""

_BUILT_IN_ENCODER_KEYS = (
    "model.layers model.hidden_size model.inner_size model.stacking model.residual model.layer_norm model.streams "
    "model.attention model.attention_dim model.attention_heads trainer.word_prediction"
)


def find_inapplicable_keys(run_config: RunConfig) -> dict[str, str]:
    """Return each key that has no effect, with the condition under which it would have one.

    Args:
        run_config: The config whose other settings decide.
    """
    task = get_task(run_config.task)
    model = run_config.model
    optimizer = run_config.optimizer
    trainer = run_config.trainer
    data = run_config.data
    embedder_traits = get_embedder_traits(run_config.embedder)
    has_built_in_embedder = is_built_in("embedder", run_config.embedder.component_name)
    has_built_in_encoder = is_built_in("encoder", run_config.encoder.name)
    has_words = embedder_traits.has_word_features and has_built_in_embedder
    has_characters = has_words and model.chars != "none"
    has_last_layer = has_built_in_encoder and (model.layers > 0 or model.attention == "late_fusion")
    has_character_rnn = has_characters and model.chars == "rnn"
    has_sentences = not task.is_stream and not task.is_numeric
    static_embedders = "embedder=subword, vectors or scratch"
    word_embedders = "embedder=contextual, subword, vectors or scratch"
    # Each row has keys, whether they have an effect, and the condition for that. The first unmet row is reported.
    conditions = [
        (_BUILT_IN_ENCODER_KEYS, has_built_in_encoder, "the built-in encoder=recurrent"),
        ("model.cell model.recurrent_dropout", has_built_in_encoder or has_character_rnn, "encoder=recurrent"),
        ("model.word_dim model.shapes model.chars", has_words, word_embedders),
        (
            "model.word_dropout",
            (has_words and has_word_vectors(run_config)) or not has_built_in_embedder,
            f"word vectors, from model.word_dim or {static_embedders}",
        ),
        (
            "model.char_dim model.char_filters model.char_vectors model.streams",
            has_characters,
            f"model.chars=cnn or rnn, and {word_embedders}",
        ),
        ("model.char_width", has_characters and model.chars == "cnn", f"model.chars=cnn, and {word_embedders}"),
        ("model.word_boundaries", not task.is_numeric, "a task on text"),
        (
            "model.feature_dim",
            bool(data.feature_columns) or model.word_boundaries,
            "data.feature_columns or model.word_boundaries=true",
        ),
        ("model.cell model.recurrent_dropout", has_last_layer or has_character_rnn, "model.layers of 1 or more"),
        ("model.hidden_size", has_last_layer or (model.streams and has_characters), "model.layers of 1 or more"),
        ("model.residual model.layer_norm model.input_dropout", model.layers > 0, "model.layers of 1 or more"),
        ("model.inner_size model.stacking", model.layers > 1, "model.layers of 2 or more"),
        ("model.attention_dim", model.attention != "none", "model.attention"),
        ("model.attention_heads", model.attention == "self", "model.attention=self"),
        ("model.context trainer.recasing", has_sentences, "a task on sentences, such as task=ner"),
        ("trainer.word_noise", task.is_stream, "task=punct or task=sentence"),
        (
            "model.output model.scheme",
            model.head_traits.structure == "chain",
            "a token model, such as model=blstm_cnn_crf",
        ),
        ("model.scheme model.max_width", not task.per_token, "a task on spans, such as task=ner"),
        (
            "embedder.lr embedder.attention_dropout",
            embedder_traits.is_trainable_encoder or not has_built_in_embedder,
            "embedder.frozen=false",
        ),
        ("optimizer.momentum", optimizer.name in ("sgd", "rmsprop"), "optimizer.name=sgd or rmsprop"),
        (
            "optimizer.decay_rate",
            optimizer.decay in ("inverse_time", "exponential"),
            "optimizer.decay=inverse_time or exponential",
        ),
        ("optimizer.min_lr", optimizer.decay != "none", "an optimizer.decay"),
        (
            "trainer.token_budget trainer.epoch_limit trainer.min_tokens",
            trainer.max_epochs is None,
            "trainer.max_epochs=null",
        ),
        ("trainer.batch_tokens trainer.min_batches", trainer.batch_sentences is None, "trainer.batch_sentences=null"),
        (
            "trainer.word_prediction",
            has_words and embedder_traits.reads_words and model.layers > 0,
            f"model.layers of 1 or more, and {static_embedders}",
        ),
        ("data.dir", data.dataset is None, "data.dataset=null"),
        ("data.fold_count", data.fold is not None, "data.fold"),
        ("data.subset", data.dataset is not None, "data.dataset"),
    ]
    return {key: condition for keys, is_met, condition in reversed(conditions) if not is_met for key in keys.split()}


def has_word_vectors(run_config: RunConfig) -> bool:
    """Return whether a word embedder has learned or pretrained word vectors.

    Args:
        run_config: A config with a word embedder.
    """
    return run_config.model.word_dim > 0 or get_embedder_traits(run_config.embedder).has_pretrained_vectors


def has_dev_split(data: DataConfig) -> bool:
    """Return whether the data includes a dev split, so that `data.holdout` has no effect.

    Args:
        data: The `data` section.
    """
    return data.uses_sample or data.dev is not None or "dev" in find_splits(data)
