# @package _global_
model:
  layers: 2
  hidden_size: 160
  dropout: 0.25

trainer:
  token_budget: 9000000
  batch_tokens: 2048
  word_prediction: 0.1
