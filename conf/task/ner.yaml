# @package _global_
defaults:
  - _self_
  - /tuning: ner
  - /model: blstm_cnn_crf

task:
  name: ner
  per_token: false
  column: null # the last
  kind: tags
  sample: english
