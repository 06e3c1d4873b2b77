# @package _global_
defaults:
  - _self_
  - /decoder: global
  - /embedder: auto

model:
  name: gss
  head: gss
  max_width: null # null: from the training data
  representation: endpoints
  span_dim: 96
  null_weight: 0.4 # in the local loss
