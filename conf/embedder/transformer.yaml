# @package _global_
embedder:
  kind: transformer
  name: null # null: one that fits the language of the training data
  revision: null # a branch, tag or commit on the hub; null: main
  frozen: false
  lr: ${recipe.transformer_lr}
  attention_dropout: 0.0 # null: the encoder's own value, which makes a step on a CPU a fifth longer
  pooling: first # or mean, of a word's subwords
  recase: true # read a word in capitals as Title case, where that takes fewer subwords

model:
  layers: 1
  hidden_size: 128
  dropout: 0.2
  context: 200

optimizer:
  lr: 0.002
  weight_decay: 0.01
  warmup: 0.1

trainer:
  token_budget: 600000
  batch_tokens: 512
  recasing: 0.0
