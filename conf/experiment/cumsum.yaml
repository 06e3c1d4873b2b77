# @package _global_
# The cumulative sum problem on generated data, with the task's default model and recipe.
defaults:
  - override /task: cumsum
