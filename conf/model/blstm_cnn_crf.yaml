# @package _global_
defaults:
  - _self_
  - /decoder: viterbi
  - /embedder: auto

model:
  name: blstm_cnn_crf
  head: crf
