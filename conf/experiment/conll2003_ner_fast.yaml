# @package _global_
# CoNLL-2003 entities, with the smallest and fastest model.
defaults:
  - override /task: ner
  - override /recipe: fast

data:
  dir: ${oc.env:SEQTAG_DATA}/conll2003
