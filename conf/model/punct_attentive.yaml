# @package _global_
defaults:
  - _self_
  - /decoder: viterbi
  - /embedder: auto

model:
  name: punct_attentive
  head: crf
  chars: cnn
  char_filters: 20
  layers: 2
  attention: late_fusion
  attention_dim: 32
