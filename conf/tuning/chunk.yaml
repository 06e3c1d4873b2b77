# @package _global_
model:
  layers: 2
  hidden_size: 160
  dropout: 0.33
  context: 0

trainer:
  word_prediction: 0.1
