# @package _global_
# SciERC entities, with the task's default model and recipe.
defaults:
  - override /task: ner

data:
  dir: ${oc.env:SEQTAG_DATA}/scierc
