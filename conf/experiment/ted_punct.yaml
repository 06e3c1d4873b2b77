# @package _global_
# TED punctuation, with the task's default model and recipe.
defaults:
  - override /task: punct

data:
  dir: ${oc.env:SEQTAG_DATA}/ted
