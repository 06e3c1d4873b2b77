"""Experiment files, user config directories, callbacks, registered components and the override grammar."""

import json

import pytest
import yaml
from conftest import SAMPLE, SMALL
from torch import nn

import seqtag
from seqtag.core.config_directory import CONFIG_DIRECTORY
from seqtag.models import registry
from seqtag.training.config.callbacks import instantiate_callbacks
from seqtag.training.config.composition import check_config, compose_config
from seqtag.training.config.overrides import parse_override

HEADER = "# @package _global_\n"
USER_FILES = {
    "experiment/mine.yaml": HEADER
    + "defaults: [override /task: pos, override /recipe: fast, override /callbacks: early_stopping]\n"
    + "data: {dir: corpus}\nmodel: {hidden_size: 96}\noptimizer: {lr: 1e-3}",
    "experiment/derived.yaml": HEADER + "defaults: [mine, override /callbacks: learning_rate_monitor]\nseed: 7",
    "experiment/typo.yaml": HEADER + "model: {hiden_size: 9}",
    "experiment/no_effect.yaml": HEADER + "optimizer: {momentum: 0.5}",
    "experiment/no_header.yaml": "seed: 3",
    "experiment/cycle.yaml": HEADER + "defaults: [cycle]",
    "experiment/malformed.yaml": HEADER + "model: [",
    "experiment/grid.yaml": HEADER + "hydra: {sweeper: {params: {seed: '1,2'}}}",
    "callbacks/timer.yaml": "timer: {_target_: pytorch_lightning.callbacks.Timer, duration: {minutes: 5}}",
    "data/news.yaml": "dir: news",
    "config.yaml": "defaults: [task: chunk, data: news, _self_]\nseed: 5",
}

GROUP_FILES = {
    "model/narrow.yaml": "defaults: [gss, _self_]\nname: narrow\nhidden_size: 16",
    "model/incomplete.yaml": "hidden_size: 16",
    "task/my_task.yaml": "defaults: [pos, _self_]\nname: my_task\ncolumn: 2",
    "recipe/wide.yaml": "name: wide\nscale: {model: {hidden_size: 2}}",
}


class Convolution(nn.Module):
    def __init__(self, input_dim: int, width: int = 3):
        super().__init__()
        self.output_dim = input_dim
        self.convolution = nn.Conv1d(input_dim, input_dim, width, padding="same")

    def forward(self, states, lengths):
        return self.convolution(states.transpose(1, 2)).transpose(1, 2)


@pytest.fixture(autouse=True)
def user_directory(tmp_path):
    for directory, files in {"my conf": USER_FILES, "groups": GROUP_FILES}.items():
        for name, content in files.items():
            path = tmp_path / directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)


@pytest.fixture
def registered_components(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    for kind in ("encoder", "head", "embedder", "decoder"):
        seqtag.register_component(kind, "my_conv")(Convolution)


@pytest.fixture
def print_configs(command):
    return lambda *arguments: list(yaml.safe_load_all(command("-cd", "my conf", *arguments, "--cfg", "job").out))


@pytest.mark.parametrize("path", sorted(CONFIG_DIRECTORY.glob("experiment/*.yaml")), ids=lambda path: path.stem)
def test_bundled_experiment_composes(path, monkeypatch):
    monkeypatch.setenv("SEQTAG_DATA", "/corpora")
    arguments = [f"+experiment={path.stem}"]
    if "distilled" in path.stem:
        arguments.append("teacher=run")
    run_config = check_config(compose_config([parse_override(argument) for argument in arguments]))
    assert run_config.task.name == "cumsum" or run_config.data.dir.startswith("/corpora/")
    assert (run_config.recipe.name == "original") == path.stem.startswith("original_")


def test_sweep_over_experiments_pairs_each_task_with_its_corpus(print_configs, monkeypatch):
    monkeypatch.setenv("SEQTAG_DATA", "/corpora")
    configs = print_configs("-m", "+experiment=media_slu,mine")
    assert [(one["task"]["name"], one["data"]["dir"]) for one in configs] == [
        ("slu", "/corpora/media"),
        ("pos", "corpus"),
    ]


def test_data_dir_replaces_the_environment_variable(print_configs, command, monkeypatch):
    monkeypatch.delenv("SEQTAG_DATA", raising=False)
    assert "data.dir needs the environment variable SEQTAG_DATA" in command("+experiment=media_slu", status=2).err
    [config] = print_configs("+experiment=conll2003_ner_semicrf", "data.dir=corpus", "embedder=scratch")
    assert (config["data"]["dir"], config["embedder"]) == ("corpus", {"kind": "scratch"})


def test_experiment_values_are_equivalent_to_overrides(print_configs):
    overrides = "task=pos recipe=fast callbacks=early_stopping data.dir=corpus model.hidden_size=96 optimizer.lr=1e-3"
    [config] = print_configs("+experiment=mine")
    assert [config] == print_configs(*overrides.split())
    assert (config["model"]["hidden_size"], config["embedder"]["kind"]) == (96, "subword")


def test_command_line_and_derived_experiment_take_precedence(print_configs):
    [config] = print_configs("task=chunk", "+experiment=derived", "~optimizer.lr")
    assert (config["task"]["name"], config["seed"], config["optimizer"]["lr"]) == ("chunk", 7, 0.005)
    assert list(config["callbacks"]) == ["learning_rate_monitor"]
    assert print_configs("+experiment=mine", "callbacks=none")[0]["callbacks"] == {}


def test_user_group_files_and_primary_config_compose(print_configs):
    [config] = print_configs("-cd", "groups", "task=my_task", "model=narrow", "recipe=wide")
    assert (config["task"]["column"], config["model"]["head"], config["model"]["hidden_size"]) == (2, "gss", 32)
    [config] = print_configs("-cn", "config", "~seed")
    assert (config["task"]["name"], config["data"]["dir"], config["seed"]) == ("chunk", "news", 1)


def test_callbacks_are_instantiated_with_their_arguments(print_configs):
    [config] = print_configs(
        "callbacks=[early_stopping,learning_rate_monitor,timer]",
        "callbacks.early_stopping.patience=9",
        "+callbacks.bar={_target_:pytorch_lightning.callbacks.TQDMProgressBar,refresh_rate:5}",
    )
    early_stopping, _, timer, progress_bar = instantiate_callbacks(check_config(config))
    assert (early_stopping.patience, timer.time_remaining(), progress_bar.refresh_rate) == (9, 300, 5)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("+experiment=mien", "no experiment=mien. Did you mean mine?"),
        ("+experiment=typo", "typo.yaml. Did you mean model.hidden_size?"),
        ("+experiment=no_effect", "optimizer.momentum=0.5 has no effect here"),
        ("-m +experiment=no_effect,mine", "optimizer.momentum=0.5 has no effect here"),
        ("-m +experiment=grid,mine", "a swept config file cannot set it"),
        ("+experiment=no_header", "must start with the line `# @package _global_`"),
        ("+experiment=cycle", "includes itself"),
        ("+experiment=malformed", "Cannot read"),
        ("-cd groups model=incomplete", "do not set model.name"),
        ("+experiment=conll2003_ner_distilled", "teacher is needed"),
        ("-cn confg", "Did you mean config?"),
        ("-cp nowhere", "--config-path nowhere is not a directory"),
        ("~seed", "no experiment, config file or callback sets"),
        ("+callbacks.x._target_=builtins.dict", "is not a subclass of pytorch_lightning.Callback"),
        ("callbacks=early_stopping callbacks.early_stopping.patince=1", "Did you mean patience?"),
        ("encoder=my_cnv", "Did you mean my_conv?"),
        ("encoder=my_conv +encoder.widht=5", "Did you mean encoder.width?"),
        ("encoder=my_conv encoder.width=wide", "encoder.width='wide' is invalid"),
        ("encoder=my_conv model.hidden_size=8", "model.hidden_size=8 has no effect here"),
        ("+encoder.width=5", "needs a registered encoder"),
        ("head=gss", "Write model=gss"),
        ("-m model=glob(lstm*)", "matches no choice"),
    ],
)
def test_invalid_config_gives_one_error(command, registered_components, arguments, expected):
    assert expected in command("--config-dir", "my conf", *arguments.split(), status=2).err.splitlines()[-1]


def test_component_options_reach_the_typed_config(registered_components):
    arguments = "encoder=my_conv +encoder.width=5 head=my_conv +head.width=7 task=chunk"
    run_config = check_config(compose_config([parse_override(argument) for argument in arguments.split()]))
    assert (run_config.encoder.options, run_config.head.options) == ({"width": 5}, {"width": 7})
    assert run_config.trainer.word_prediction == 0
    arguments = "embedder=my_conv embedder.input_dim=2 decoder=my_conv decoder.input_dim=3 decoder.threshold=0.5"
    run_config = check_config(compose_config([parse_override(argument) for argument in arguments.split()]))
    assert (run_config.embedder.name, run_config.embedder.options) == ("my_conv", {"input_dim": 2})
    assert (run_config.decoder.options, run_config.decoder.threshold) == ({"input_dim": 3}, 0.5)


@pytest.mark.parametrize(
    ("arguments", "key", "expected"),
    [
        (["teacher=null,big"], "teacher", [None, "big"]),
        (["teacher=choice(a,语料 (1))"], "teacher", ["a", "语料 (1)"]),
        (["teacher=sort(b,a)"], "teacher", ["a", "b"]),
        (["teacher='a,b',it's"], "teacher", ["a,b", "it's"]),
        (["teacher=${oc.env:UNSET_VARIABLE,a},b"], "teacher", ["a", "b"]),
        (["data.test=[a],[b,é]"], "data.test", [["a"], ["b", "é"]]),
        (["model=glob(bilstm*)"], "model.name", ["bilstm_crf", "bilstm_softmax"]),
        (["data.feature_columns=[词性],[1,2]"], "data.feature_columns", [["词性"], [1, 2]]),
        (["data.tag_column=标签,-1"], "data.tag_column", ["标签", -1]),
        (["model={dropout:0.2}"], "model.dropout", [0.2]),
        (["+experiment=grid"], "seed", [1, 2]),
    ],
)
def test_sweep_grammar_expands_to_expected_values(print_configs, arguments, key, expected):
    section, _, name = key.rpartition(".")
    assert [(config[section] if section else config)[name] for config in print_configs("-m", *arguments)] == expected


def test_saved_config_reruns_without_the_user_directory(command, print_configs, write, tmp_path, monkeypatch):
    command("-cd", "groups", "model=narrow", "recipe=fast", "trainer.max_epochs=1", "run_dir=first")
    command("--config-path", "first", "--config-name", "config", "seed=2", "run_dir=again")
    first, again = (yaml.safe_load((tmp_path / name / "config.yaml").read_text()) for name in ("first", "again"))
    assert again == first | {"seed": 2, "run_dir": str(tmp_path / "again")}
    assert print_configs("-cp", "first")[0]["run_dir"] is None

    monkeypatch.setenv("RUN", "first")
    write(HEADER + "init_from: ${oc.env:RUN}\ntrainer: {max_epochs: 1}", "my conf/experiment/tune.yaml")
    command("-cd", "my conf", "+experiment=tune", "run_dir=tuned")
    tuned = yaml.safe_load((tmp_path / "tuned/config.yaml").read_text())
    assert tuned["model"]["name"] == "narrow"
    assert yaml.safe_load(command("-cp", "tuned", "--cfg", "job").out) == tuned | {"run_dir": None}
    assert print_configs("resume=${oc.env:RUN}")[0]["model"] == first["model"]


def test_python_api_trains_a_bundled_experiment():
    run = seqtag.train(
        "+experiment=conll2003_pos", f"data.dir={SAMPLE}", "embedder=scratch", "trainer.max_epochs=1", *SMALL
    )
    assert json.loads((run.model_dir / "model.json").read_text())["task"]["name"] == "pos"
