# @package _global_
model:
  window: 160
  inner_size: 224
  hidden_size: 128
  word_dim: 96
  dropout: 0.3

decoder:
  threshold: 0.35 # The likeliest path has too few marks.

optimizer:
  lr: 0.004

trainer:
  token_budget: 26000000
  batch_tokens: 2560
  word_prediction: 0.2
  word_noise: 0.08
