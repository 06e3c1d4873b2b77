# @package _global_
recipe:
  embedder: scratch

model:
  word_dim: 100
  feature_dim: 20
  hidden_size: 100
  dropout: 0.5

trainer:
  batch_sentences: 20
