# @package _global_
defaults:
  - _self_
  - /tuning: pos
  - /model: blstm_cnn_crf

task:
  name: pos
  per_token: true
  column: 1 # or the last, in a narrower file
  kind: tags
  sample: english
