# @package _global_
defaults:
  - _self_
  - /tuning: zh_ner
  - /model: bilstm_crf

task:
  name: zh_ner
  per_token: false
  column: null # the last
  kind: tags
  sample: chinese

model:
  word_boundaries: true
