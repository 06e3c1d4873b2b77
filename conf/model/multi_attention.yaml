# @package _global_
defaults:
  - _self_
  - /decoder: viterbi
  - /embedder: auto

model:
  name: multi_attention
  head: crf
  streams: true
  residual: true
  attention: self
  attention_dim: 128
