# @package _global_
defaults:
  - _self_
  - /tuning: cumsum
  - /model: bilstm_crf

task:
  name: cumsum
  per_token: true
  column: null # the last
  kind: numbers
  sample: generated

model:
  window: 5000000 # A label can depend on every earlier step, so no sequence is split.
