# @package _global_
# CoNLL-2003 parts of speech, with the task's default model and recipe.
defaults:
  - override /task: pos

data:
  dir: ${oc.env:SEQTAG_DATA}/conll2003
