# @package _global_
defaults:
  - _self_
  - /tuning: punct
  - /model: punct_attentive

task:
  name: punct
  per_token: true
  column: null # the last
  kind: marks
  sample: prose
  marks: [COMMA, PERIOD, QUESTION] # also EXCLAMATION, COLON, SEMICOLON and ENUMERATION
