"""A conventional PyTorch baseline with the sizes of a seqtag model: padded batches, packed LSTMs and pytorch-crf."""

import random
import time

import torch
import torchcrf
from torch import nn
from torch.nn.utils import rnn


class PlainTagger(nn.Module):
    """`architecture` is the `model` section of a seqtag config. If `word_count` is 0, each step is one number."""

    def __init__(self, architecture, word_count, character_count, tag_count):
        super().__init__()
        hidden_size = architecture["hidden_size"]
        self.architecture = architecture
        self.frozen = nn.Embedding(word_count, 300).requires_grad_(False) if word_count else None
        self.learned = (
            nn.Embedding(word_count, architecture["word_dim"]) if word_count and architecture["word_dim"] else None
        )
        widths = [
            316 + architecture["word_dim"] + architecture["feature_dim"] * architecture["word_boundaries"]
            if word_count
            else 1
        ]
        self.extra = nn.Embedding(word_count, widths[0] - 300 - architecture["word_dim"]) if word_count else None
        self.characters = None
        if word_count and architecture["chars"] != "none":
            self.characters = nn.Embedding(character_count, architecture["char_dim"])
            self.filters = nn.Conv1d(
                architecture["char_dim"], architecture["char_filters"], architecture["char_width"], padding="same"
            )
            widths.append(architecture["char_filters"])
        self.streams = nn.ModuleList(nn.Linear(width, hidden_size) for width in widths if architecture["streams"])
        width = hidden_size if architecture["streams"] else sum(widths)
        self.layers = nn.ModuleList()
        self.shortcut = nn.Linear(width, 2 * hidden_size) if architecture["residual"] else None
        for size in [*[architecture["inner_size"] or hidden_size] * (architecture["layers"] - 1), hidden_size]:
            self.layers.append(nn.LSTM(width, size, batch_first=True, bidirectional=True))
            width = 2 * size
        dim = architecture["attention_dim"]
        if architecture["attention"] == "self":
            self.qkv_projection = nn.Linear(width, 3 * dim)
            self.output_projection = nn.Linear(dim, width)
            self.norm = nn.LayerNorm(width)
        elif architecture["attention"] == "late_fusion":
            self.fusion_rnn = nn.LSTM(width, hidden_size, batch_first=True)
            self.gate = nn.Linear(2 * hidden_size, hidden_size)
            self.query = nn.Linear(hidden_size, dim)
            self.key = nn.Linear(width, dim)
            self.energy = nn.Linear(dim, 1)
            self.context = nn.Linear(width, hidden_size)
            width = hidden_size
        self.dropout = nn.Dropout(architecture["dropout"])
        self.output = nn.Linear(width, tag_count)
        self.crf = torchcrf.CRF(tag_count, batch_first=True) if architecture["output"] == "crf" else None

    def forward(self, words, characters, tags, lengths):
        mask = (torch.arange(words.shape[1]) < lengths[:, None]).to(words.device)
        tables = [table for table in (self.frozen, self.learned, self.extra) if table is not None]
        parts = [torch.cat([table(words) for table in tables], 2) if tables else words[..., None]]
        if self.characters is not None:
            character_states = self.filters(self.characters(characters.flatten(0, 1)).transpose(1, 2)).amax(2)
            parts.append(character_states.unflatten(0, words.shape))
        streams = [project(part) for project, part in zip(self.streams, parts, strict=False)] or [torch.cat(parts, 2)]
        scores = self.output(
            self.dropout(self.apply_attention(sum(self.encode_stream(stream, lengths) for stream in streams), mask))
        )
        if self.crf is None:
            return nn.functional.cross_entropy(scores[mask], tags[mask])
        return -self.crf(scores, tags, mask)

    def encode_stream(self, inputs, lengths):
        states = inputs
        for lstm in self.layers:
            packed = rnn.pack_padded_sequence(self.dropout(states), lengths, batch_first=True, enforce_sorted=False)
            states, _ = rnn.pad_packed_sequence(lstm(packed)[0], batch_first=True)
        return states if self.shortcut is None else states + self.shortcut(inputs)

    def apply_attention(self, states, mask):
        if self.architecture["attention"] == "self":
            heads = (
                self.qkv_projection(states)
                .unflatten(2, (3, self.architecture["attention_heads"], -1))
                .permute(2, 0, 3, 1, 4)
            )
            context = nn.functional.scaled_dot_product_attention(*heads, mask[:, None, None])
            return self.norm(states + self.output_projection(context.transpose(1, 2).flatten(2)))
        if self.architecture["attention"] == "late_fusion":
            fusion_states, _ = self.fusion_rnn(states)
            queries = self.query(nn.functional.pad(fusion_states, (0, 0, 1, -1)))
            energies = self.energy((queries[:, :, None] + self.key(states)[:, None]).tanh())[..., 0]
            context = self.context(energies.masked_fill(~mask[:, None], -torch.inf).softmax(2) @ states)
            return fusion_states + context * self.gate(torch.cat([context, fusion_states], 2)).sigmoid()
        return states


def time_plain_training(architecture, sentences, scheme, *, numeric=False, max_seconds=float("inf"), device="cpu"):
    """Return the token count and the seconds of one epoch in shuffled batches of 32. Batching is not timed."""
    sentences = random.Random(0).sample(sentences, len(sentences))
    words = {}
    characters = {}
    tags = {}
    batches = []

    def lookup_ids(table, items):
        return [table.setdefault(item, len(table)) for item in items]

    def pad_rows(rows):
        return rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(device)

    for start_index in range(0, len(sentences), 32):
        batch = sentences[start_index : start_index + 32]
        max_word_length = max(len(token) for sentence in batch for token in sentence.tokens)
        batches.append(
            (
                pad_rows(
                    list(map(float, sentence.tokens)) if numeric else lookup_ids(words, sentence.tokens)
                    for sentence in batch
                ),
                pad_rows(
                    [lookup_ids(characters, token.ljust(max_word_length)) for token in sentence.tokens]
                    for sentence in batch
                ),
                pad_rows(
                    lookup_ids(tags, scheme.encode_mentions(sentence.mentions, len(sentence.tokens)))
                    for sentence in batch
                ),
                torch.tensor([len(sentence.tokens) for sentence in batch]),
            )
        )
    model = PlainTagger(architecture, len(words), len(characters), len(tags)).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    start = time.perf_counter()
    token_count = 0
    for batch in batches:
        optimizer.zero_grad()
        model(*batch).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
        token_count += int(batch[-1].sum())
        if time.perf_counter() - start > max_seconds:
            break
    if device != "cpu":
        torch.accelerator.synchronize()
    return token_count, time.perf_counter() - start
