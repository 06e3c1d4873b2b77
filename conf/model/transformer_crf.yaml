# @package _global_
defaults:
  - _self_
  - /decoder: viterbi
  - /embedder: transformer

model:
  name: transformer_crf
  head: crf
