# @package _global_
# WNUT-17 entities, with the task's default model and recipe.
defaults:
  - override /task: ner

data:
  dir: ${oc.env:SEQTAG_DATA}/wnut17
