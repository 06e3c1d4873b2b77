"""Random encoders with WordPiece, byte-level BPE and SentencePiece tokenizers."""

import torch
import transformers
from conftest import SAMPLE

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
KINDS = {
    "wordpiece": ("bert", "BertTokenizer", {**SIZES, "max_position_embeddings": 40}),
    "byte_bpe": ("roberta", "RobertaTokenizer", {**SIZES, "max_position_embeddings": 42}),
    "sentencepiece": ("xlm-roberta", "XLMRobertaTokenizer", {**SIZES, "max_position_embeddings": 42}),
    "encoder_decoder": ("t5", "T5Tokenizer", {"d_model": 32, "num_layers": 1, "num_heads": 2, "d_kv": 16, "d_ff": 32}),
}
WORDS = [line.split()[0] for line in (SAMPLE / "train.txt").read_text().splitlines() if line]


DISTILLED = ("distilbert", "BertTokenizer", {"dim": 32, "n_heads": 2, "hidden_dim": 32, "max_position_embeddings": 40})


def save_encoder(kind, directory, layer_count=None):
    architecture, tokenizer_class, sizes = DISTILLED if kind == "distilled" else KINDS[kind]
    if layer_count is not None:
        sizes = {**sizes, "num_hidden_layers": layer_count}
    tokenizer = getattr(transformers, tokenizer_class)().train_new_from_iterator([" ".join(WORDS)], 400)
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, **sizes
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory
