# @package _global_
# CoNLL-2003 chunks, with the task's default model and recipe.
defaults:
  - override /task: chunk

data:
  dir: ${oc.env:SEQTAG_DATA}/conll2003
