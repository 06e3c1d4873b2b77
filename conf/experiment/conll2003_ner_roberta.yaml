# @package _global_
# CoNLL-2003 entities, with the filtered semi-Markov CRF on roberta-base.
defaults:
  - override /task: ner
  - override /model: fsemicrf
  - override /embedder: transformer

data:
  dir: ${oc.env:SEQTAG_DATA}/conll2003

trainer:
  check_val_every_n_epoch: 3
