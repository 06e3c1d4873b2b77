# @package _global_
# The semi-Markov CRF baseline of Zaratiana et al. (2022, 2023), with its published settings, on CoNLL-2003.
defaults:
  - override /task: ner
  - override /model: semicrf
  - override /recipe: original

data:
  dir: ${oc.env:SEQTAG_DATA}/conll2003
