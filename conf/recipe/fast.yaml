# @package _global_
# A smaller network that trains for longer, for the highest tagging speed.
recipe:
  name: fast
  pretrained_embedder: subword
  scale: # factors for the values of the task, model and embedder
    model:
      hidden_size: 0.333
      inner_size: 0.333
      char_dim: 0.5
      char_filters: 0.7
      dropout: 0.556
    trainer:
      token_budget: 1.5
  minimum:
    trainer:
      word_prediction: 0.1
