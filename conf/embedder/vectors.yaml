# @package _global_
embedder:
  kind: vectors
  path: ???
  encoding: null
  frozen: true
