# @package _global_
defaults:
  - transformer_crf
  - _self_

model:
  max_width: 15
