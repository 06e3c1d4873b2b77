# @package _global_
defaults:
  - _self_
  - /decoder: viterbi
  - /embedder: auto

model:
  name: bilstm_crf
  head: crf
  chars: none
