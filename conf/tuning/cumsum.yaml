# @package _global_
model:
  hidden_size: 64
  dropout: 0.0

optimizer:
  lr: 0.01
  weight_decay: 0.0

trainer:
  token_budget: 2500000
  batch_tokens: 2048
