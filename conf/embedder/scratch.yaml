# @package _global_
embedder:
  kind: scratch

model:
  word_dim: 108
