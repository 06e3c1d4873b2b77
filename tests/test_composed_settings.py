"""The composed values of every task, model, embedder and recipe, and the rejection of settings with no effect."""

import random
from functools import cache
from itertools import accumulate, product

import pytest

import seqtag
from seqtag.core.config_directory import CONFIG_DIRECTORY
from seqtag.training.config.composition import check_config, compose_config
from seqtag.training.config.overrides import parse_override


def list_choices(group):
    return sorted(path.stem for path in (CONFIG_DIRECTORY / group).glob("*.yaml"))


TEXT_TASKS = [task for task in list_choices("task") if task != "cumsum"]
EMBEDDERS = {"scratch": "", "subword": "", "transformer": "", "vectors": "embedder.path=vectors.txt", "contextual": ""}
# Each task with its own model under each embedder, and each model with a rotating task and embedder.
COMBINATIONS = [
    "task=cumsum",
    *(f"task={task} embedder={name} {EMBEDDERS[name]}" for task, name in product(TEXT_TASKS, list(EMBEDDERS)[::2])),
    *(
        f"task={task} model={model} embedder={name} {EMBEDDERS[name]}"
        for model, task, name in zip(list_choices("model"), TEXT_TASKS * 2, list(EMBEDDERS)[1::2] * 5, strict=False)
    ),
]


@cache
def compose_run_config(overrides):
    return check_config(compose_config([parse_override(text) for text in overrides.split()]))


@pytest.mark.parametrize("combination", COMBINATIONS)
def test_recipe_scales_the_values_of_the_other_groups(combination):
    default, fast, accurate, original = (
        compose_run_config(f"{combination} recipe={name}") for name in ("default", "fast", "accurate", "original")
    )
    assert fast.trainer.token_budget == 1.5 * default.trainer.token_budget
    # Over a frozen encoder, recipe=accurate deepens the transformer and not the recurrent encoder.
    is_contextual = "embedder=contextual" in combination
    budget_factor = 2 if is_contextual else 1.275
    assert accurate.trainer.token_budget == pytest.approx(budget_factor * default.trainer.token_budget)
    assert default.model.hidden_size / 3 <= fast.model.hidden_size <= default.model.hidden_size / 2
    assert fast.model.dropout <= accurate.model.dropout <= default.model.dropout
    assert accurate.model.layers >= max(default.model.layers, 1 if is_contextual else 2)
    for run_config in (default, fast, accurate, original):
        if "embedder=scratch" in combination:
            assert run_config.model.word_dim > 0
        if "embedder=transformer" in combination:
            assert (run_config.trainer.word_prediction, run_config.model.streams) == (0, False)
    assert (original.decoder.threshold, original.model.shapes, original.model.context) == (None, False, 0)
    assert (original.trainer.word_prediction, original.trainer.recasing) == (0, 0)


def test_ner_recipes_have_the_tuned_values():
    fast, accurate = (compose_run_config(f"task=ner recipe={name}") for name in ("fast", "accurate"))
    model = fast.model
    assert (model.hidden_size, model.char_dim, model.char_filters, model.dropout) == (64, 16, 48, 0.25)
    assert (accurate.model.layers, accurate.model.dropout, accurate.trainer.token_budget) == (2, 0.4, 5_100_000)
    assert compose_run_config("recipe=fast trainer.token_budget=1000").trainer.token_budget == 1000


@pytest.mark.parametrize("task", [task for task in TEXT_TASKS if task != "zh_ner"])
def test_original_recipe_ignores_task_tuning(task):
    actual, expected = (
        compose_run_config(f"task={name} model=bilstm_softmax recipe=original") for name in (task, "ner")
    )
    assert (actual.model, actual.optimizer, actual.trainer) == (expected.model, expected.optimizer, expected.trainer)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (
            "task=ner data.dir=corpus",
            {"char_dim": 100, "char_filters": 200, "char_width": 5, "highway": 2, "layers": 1, "hidden_size": 300},
        ),
        ("task=chunk", {"layers": 1, "hidden_size": 300, "dropout": 0.5, "word_dim": 300}),
        ("task=zh_ner", {"word_dim": 100, "word_boundaries": True, "layers": 1, "hidden_size": 100, "dropout": 0.5}),
        ("task=slu", {"word_dim": 200, "char_dim": 50, "char_filters": 100, "hidden_size": 128, "attention_heads": 8}),
        ("task=punct", {"layers": 4, "inner_size": 50, "hidden_size": 300, "window": 200, "dropout": 0.25}),
        ("model=fsemicrf", {"max_width": 15, "dropout": 0.4, "null_weight": 0.4}),
    ],
)
def test_original_recipe_has_the_published_sizes(overrides, expected):
    model = compose_run_config(f"{overrides} recipe=original").model
    assert {name: getattr(model, name) for name in expected} == expected


def test_attention_dropout_is_the_published_value_only_in_the_original_recipe():
    assert compose_run_config("model=transformer_crf").embedder.attention_dropout == 0
    assert compose_run_config("model=gss recipe=original").embedder.attention_dropout is None


@pytest.mark.parametrize(
    "overrides",
    [
        "model=semicrf model.output=softmax",
        "model=gss model.scheme=bio",
        "task=pos model=gss model.max_width=4",
        "embedder=transformer trainer.word_prediction=0.1",
        "task=chunk embedder=transformer trainer.word_prediction=0.1",
        "model.layers=0 trainer.word_prediction=0.1",
        "model.chars=none model.streams=true",
        "embedder=transformer model.word_dim=50",
        "model=bilstm_crf model.char_filters=16",
        "model.chars=rnn model.char_width=5",
        "model.inner_size=16",
        "model.attention_heads=4",
        "model.feature_dim=8",
        "task=cumsum trainer.recasing=0.1",
        "task=punct model.context=100",
        "embedder=transformer embedder.frozen=true embedder.lr=0.1",
        "optimizer.momentum=0.5",
        "optimizer.decay_rate=0.5",
        "trainer.max_epochs=3 trainer.token_budget=1000",
        "recipe=original trainer.batch_tokens=100",
        "data.train=a.txt data.dev=b.txt data.holdout=0.2",
        "data.train=a.txt data.subset=en",
    ],
)
def test_inapplicable_setting_is_rejected(command, overrides):
    assert f"{overrides.split()[-1]} has no effect here" in command(*overrides.split(), status=2).err


def test_long_numeric_sequence_is_not_split_into_windows(quick_train, monkeypatch):
    generator = random.Random(0)
    values = [generator.random() for _ in range(600)]
    records = [(values, [int(total > 150) for total in accumulate(values)])] * 2
    lengths = set()
    forward = seqtag.models.model.Model.forward

    def record_lengths(model, batch, *arguments):
        lengths.update(batch["lengths"].tolist())
        return forward(model, batch, *arguments)

    monkeypatch.setattr(seqtag.models.model.Model, "forward", record_lengths)
    quick_train("task=cumsum", train=records, dev=records)
    assert lengths == {600}
    with pytest.raises(seqtag.SeqtagError, match=r"600 steps is longer than model\.window=512"):
        quick_train("task=cumsum", "model.window=512", train=records, dev=records)
