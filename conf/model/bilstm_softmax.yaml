# @package _global_
defaults:
  - _self_
  - /decoder: argmax
  - /embedder: auto

model:
  name: bilstm_softmax
  head: crf
  chars: none
  output: softmax
  recurrent_dropout: 0.1
