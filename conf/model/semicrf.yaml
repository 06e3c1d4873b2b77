# @package _global_
defaults:
  - _self_
  - /decoder: viterbi
  - /embedder: auto

model:
  name: semicrf
  head: semicrf
  max_width: null # null: from the training data
  representation: endpoints
  span_dim: 96
