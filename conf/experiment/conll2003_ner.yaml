# @package _global_
# CoNLL-2003 entities, with the default model and recipe.
defaults:
  - override /task: ner

data:
  dir: ${oc.env:SEQTAG_DATA}/conll2003
