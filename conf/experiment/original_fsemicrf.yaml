# @package _global_
# The filtered semi-Markov CRF of Zaratiana et al. (2022, 2023), with its published settings, on CoNLL-2003.
defaults:
  - override /task: ner
  - override /model: fsemicrf
  - override /recipe: original

data:
  dir: ${oc.env:SEQTAG_DATA}/conll2003
