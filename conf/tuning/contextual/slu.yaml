# @package _global_
# task=slu with embedder=contextual, which underfits with the shared values. These were selected on ATIS's dev set.
embedder:
  dropout: 0.15

model:
  hidden_size: 128

optimizer:
  lr: 0.0015

trainer:
  epoch_limit: 17
  batch_tokens: 384
