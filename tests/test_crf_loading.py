"""The CRF's constraints and parameters after the meta device and Hugging Face's `from_pretrained`."""

import copy

import pytest
import torch
import transformers

from seqtag import CRF

BIO = ["O", "B-X", "I-X"]


def build_crf():
    crf = CRF.from_tags(BIO)
    crf.allowed[1, 1] = False
    return crf


class BertWithCRF(transformers.BertPreTrainedModel):
    def __init__(self, config):
        super().__init__(config)
        self.bert = transformers.BertModel(config)
        self.crf = build_crf()
        self.post_init()


class BertWithResetCRF(BertWithCRF):
    def _init_weights(self, module):
        super()._init_weights(module)
        if isinstance(module, CRF):
            module.reset_parameters()
            torch.nn.init.ones_(module.start)


@pytest.fixture
def base_checkpoint(tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    transformers.BertModel(transformers.BertConfig(vocab_size=10, **sizes)).save_pretrained(tmp_path / "base")
    return tmp_path / "base"


@pytest.fixture(autouse=True)
def _fill_uninitialized_memory():
    """In deterministic mode, `torch.empty` holds NaN or True, and so never the expected value by chance."""
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_from_pretrained_initializes_a_missing_crf(base_checkpoint, dtype):
    crf = BertWithCRF.from_pretrained(base_checkpoint, dtype=dtype).crf
    torch.testing.assert_close(crf.state_dict(), build_crf().to(dtype).state_dict())


@pytest.mark.parametrize("model_class", [BertWithCRF, BertWithResetCRF])
def test_from_pretrained_keeps_a_saved_crf(base_checkpoint, model_class, tmp_path):
    model = model_class.from_pretrained(base_checkpoint)
    assert model.crf.start.tolist() == [float(model_class is BertWithResetCRF)] * 3
    for parameter in model.crf.parameters():
        torch.nn.init.normal_(parameter)
    model.crf.allowed[0, 0] = False
    model.save_pretrained(tmp_path / "tuned")
    torch.testing.assert_close(model_class.from_pretrained(tmp_path / "tuned").crf.state_dict(), model.crf.state_dict())


def test_to_empty_keeps_constraints_and_zeroes_parameters():
    with torch.device("meta"):
        built_on_meta = build_crf()
    for crf in (copy.deepcopy(built_on_meta), built_on_meta, build_crf().to("meta")):
        assert crf.transitions.is_meta
        torch.testing.assert_close(crf.to_empty(device="cpu").state_dict(), build_crf().state_dict())
    crf = build_crf().to_empty(device="cpu")
    crf.reset_parameters()
    torch.testing.assert_close(crf.state_dict(), build_crf().state_dict())


def test_assigned_state_dict_replaces_meta_tensors():
    expected = CRF(3)
    torch.nn.init.normal_(expected.transitions)
    with torch.device("meta"):
        crf = build_crf()
    crf.load_state_dict(copy.deepcopy(expected.state_dict()), assign=True)
    torch.testing.assert_close(crf.float().state_dict(), expected.state_dict())
