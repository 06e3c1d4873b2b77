# @package _global_
# task=sentence with embedder=contextual trains on the same text as task=punct.
defaults:
  - punct
