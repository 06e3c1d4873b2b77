# @package _global_
defaults:
  - _self_
  - /tuning: slu
  - /model: multi_attention

task:
  name: slu
  per_token: false
  column: null # the last
  kind: slots
  sample: french
