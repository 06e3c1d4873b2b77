# @package _global_
defaults:
  - _self_
  - /tuning: punct
  - /model: punct_attentive

task:
  name: sentence
  per_token: true
  column: null # the last
  kind: ends
  sample: prose
