# @package _global_
embedder:
  attention_dropout: null
  recase: false
