# @package _global_
model:
  word_dim: 64
  char_filters: 132
  char_width: 4
  dropout: 0.35
  context: 0

trainer:
  word_prediction: 0.1
