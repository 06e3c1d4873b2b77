# @package _global_
embedder:
  kind: subword
  name: null # null: one that fits the language of the training data
  revision: null # a branch, tag or commit on the hub; null: main
  dim: 300
  frozen: true
