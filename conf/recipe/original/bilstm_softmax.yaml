# @package _global_
recipe:
  embedder: scratch

model:
  word_dim: 100
  hidden_size: 100
  dropout: 0.1

trainer:
  batch_sentences: 32
