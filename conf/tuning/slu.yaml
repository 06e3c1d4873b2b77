# @package _global_
model:
  scheme: bio # Slots come in dozens of types, and the CRF's cost is the square of its tags.
  hidden_size: 128
  dropout: 0.3

trainer:
  token_budget: 2500000
  batch_tokens: 512
