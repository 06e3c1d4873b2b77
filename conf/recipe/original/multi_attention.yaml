# @package _global_
recipe:
  embedder: scratch

model:
  word_dim: 200
  char_dim: 50
  char_filters: 100
  char_width: 5
  hidden_size: 128
  input_dropout: 0.3
  dropout: 0.4

trainer:
  batch_sentences: 32
  gradient_clip_val: 1.0
