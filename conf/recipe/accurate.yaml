# @package _global_
# A deeper network that trains for longer, for the best F1.
recipe:
  name: accurate
  scale: # factors for the values of the task, model and embedder
    model:
      dropout: 0.889
    trainer:
      token_budget: 1.275
  minimum:
    model:
      layers: 2
    trainer:
      word_prediction: 0.1
