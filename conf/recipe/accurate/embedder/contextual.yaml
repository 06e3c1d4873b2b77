# @package _global_
# The gain comes from more of the transformer's layers, so the recurrent encoder stays as it is.
recipe:
  scale:
    model:
      dropout: 1.0
    trainer:
      token_budget: 2.0
  minimum:
    model:
      layers: 1

embedder:
  dropout: 0.4

trainer:
  epoch_limit: 28
