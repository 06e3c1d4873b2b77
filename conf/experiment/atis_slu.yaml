# @package _global_
# ATIS slots, with the task's default model and recipe.
defaults:
  - override /task: slu

data:
  dir: ${oc.env:SEQTAG_DATA}/atis
