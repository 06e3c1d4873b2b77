# @package _global_
model:
  word_dim: 300 # the size of the published pretrained vectors
