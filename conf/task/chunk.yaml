# @package _global_
defaults:
  - _self_
  - /tuning: chunk
  - /model: blstm_cnn_crf

task:
  name: chunk
  per_token: false
  column: 2 # or the last, in a narrower file
  kind: tags
  sample: english
