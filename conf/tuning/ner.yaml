# @package _global_
trainer:
  recasing: 0.08
