# @package _global_
# The published settings that all systems share. Those of each model and embedder are in original/.
defaults:
  - _self_
  - override /tuning: none

recipe:
  name: original
  pretrained_embedder: subword

model:
  word_dropout: 0.0
  shapes: false
  context: 0
  scheme: bio

optimizer:
  name: adam
  lr: 0.001
  weight_decay: 0.0
  warmup: 0.0
  decay: none

trainer:
  max_epochs: 100
  patience: 5
  gradient_clip_val: 5.0
