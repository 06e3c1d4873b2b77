# @package _global_
# task=punct with embedder=contextual. Transcripts are plentiful, so less dropout is better on TED's dev set.
embedder:
  dropout: 0.1

model:
  dropout: 0.15
  input_dropout: 0.05

trainer:
  word_noise: 0.04 # The features are cached, so every epoch has the same errors.
