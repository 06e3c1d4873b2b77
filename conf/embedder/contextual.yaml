# @package _global_
embedder:
  kind: contextual
  name: null # null: one that fits the language of the training data
  revision: null # a branch, tag or commit on the hub; null: main
  layers: null # the number of layers to keep; null: by the language and the recipe
  width: 192 # of the learned projection of the states
  dropout: 0.3 # of the states, before the projection

model:
  word_dim: 0
  char_dim: 16
  char_filters: 48
  layers: 1
  hidden_size: 96
  dropout: 0.3
  input_dropout: 0.2
  context: 200

optimizer:
  lr: 0.002
  weight_decay: 0.01

trainer:
  token_budget: 1600000
  epoch_limit: 12
  min_tokens: 80000
  batch_tokens: 512
  min_batches: 64
