"""Override parsing, and the rejection of invalid settings before training starts."""

import pytest
import yaml
from hydra import compose, initialize_config_dir


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.hiden_size=9", "no setting model.hiden_size. Did you mean model.hidden_size?"),
        ("+model.hiden_size=9", "Did you mean model.hidden_size?"),
        ("max_epochs=9", "Did you mean trainer.max_epochs?"),
        ("modle=blstm_cnn_crf", "Did you mean model?"),
        ("task=nre", "no task=nre. Did you mean ner?"),
        ("model=blstm_cnn_crf decoder=greedy", "blstm_cnn_crf has no decoder 'greedy'. Choose from: viterbi, argmax."),
        ("model=fsemicrf decoder=nested", "no decoder 'nested'"),
        ("model=gss model.representation=median", "model.representation has a wrong value"),
        ("model.max_width=9", "is a setting of model=fsemicrf or"),
        ("model.hidden_size=big", "model.hidden_size has a wrong value"),
        ("model.dropout=1.5", "model.dropout has a wrong value"),
        ("trainer.max_epochs=0", "trainer.max_epochs has a wrong value"),
        ("trainer.precision=7", "trainer.precision has a wrong value"),
        ("trainer.accelerator=abacus", "Lightning refuses"),
        ("model.head=gss", "Write model=NAME"),
        ("-m seed=1,2 data.train=nothing.txt", "Cannot read nothing.txt"),
        ("embedder=vectors", "embedder.path is needed"),
        ("embedder.path=glove.txt", "is a setting of embedder=vectors"),
        ("embedder=vectors embedder.path=glove.txt", "cannot read glove.txt"),
        ("embedder=subword embedder.name=./encoder", "encoder was not found"),
        ("data.dir=nowhere", "nowhere is not a directory"),
        ("data.dir=", "data.dir is empty"),
        ("data.train=nothing.txt", "Cannot read nothing.txt: No such file"),
        ("data.test=test.txt", "No training file"),
        ("seed=1,2", "Add -m"),
        ("task=ner seed", "'seed' is not a setting"),
        ("predcit", "Did you mean predict?"),
        ("-m seed=1,2 model.hiden_size=9", "Did you mean model.hidden_size?"),
        ("-m model=bilstm_crf,bilstm_softmax model.max_width=9", "is a setting of model=fsemicrf or"),
        ("-m model=gss,fsemicrf decoder=viterbi", "has no decoder 'viterbi'"),
        ("-m seed=1,2 embedder=vectors embedder.path=glove.txt", "cannot read glove.txt"),
        ("-m optimizer.lr=interval(0.001,0.01)", "Add hydra/sweeper=optuna"),
        ("-m seed=range(100000000)", "over 10,000 points"),
        ("-m hydra/launcher=jolib", "hydra/launcher/jolib"),
        ("-m hydra/launcher=joblib hydra.launcher.n_job=2", "hydra.launcher.n_job"),
        ("-m resume=out", "Run its command again"),
        ("hydra/launcher=joblib", "Add -m"),
        ("resume=nowhere", "no run began there"),
        ("trainer.devices=0", "trainer.devices has a wrong value"),
        ("logger.kind=os.system logger.command=x", "os.system is not a Lightning logger"),
        ("logger.kind=CSVLogger logger.nme=x", "unexpected keyword argument 'nme'"),
        ("-m model.hidden_size=8,0", "model.hidden_size has a wrong value"),
    ],
)
def test_invalid_override_gives_one_error_and_writes_no_file(command, tmp_path, overrides, message):
    output = command(*overrides.split(), status=2)
    assert message in output.err.splitlines()[-1]
    assert (output.out, list(tmp_path.iterdir())) == ("", [])


@pytest.mark.parametrize(
    "path",
    [
        "语料/训练",
        "données",
        "a (1).txt",
        "~/x",
        "epoch=2-step=9.ckpt",
        "a,b",
        "it's",
        "2024",
        "C:\\data\\",
        "${x}",
        "[a]",
    ],
)
def test_path_needs_no_quoting(command, tmp_path, path):
    (tmp_path / "${x}").mkdir()
    assert yaml.safe_load(command(f"data.dir={path}", "--cfg", "job").out)["data"]["dir"] == path


def test_auto_embedder_depends_on_data_path(command):
    kinds = [yaml.safe_load(command(*data, "--cfg", "job").out)["embedder"]["kind"] for data in ([], ["data.dir=x"])]
    assert kinds == ["scratch", "contextual"]


def test_training_restores_the_outer_hydra_instance(quick_train, write, tmp_path):
    write("answer: 42", "outer/config.yaml")
    with initialize_config_dir(str(tmp_path / "outer"), version_base="1.3"):
        assert quick_train().metrics["epochs"] == 1
        assert compose("config").answer == 42
