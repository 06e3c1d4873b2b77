# @package _global_
# The span papers' settings for all their models (Zaratiana et al. 2022, 2023).
recipe:
  embedder: transformer
  transformer_lr: 1.0e-5

model:
  dropout: 0.4

optimizer:
  name: adamw
  lr: 1.0e-4
  weight_decay: 0.01

trainer:
  max_epochs: 10
  batch_sentences: 16
