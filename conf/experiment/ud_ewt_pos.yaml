# @package _global_
# UD English EWT parts of speech, with the task's default model and recipe.
defaults:
  - override /task: pos

data:
  dir: ${oc.env:SEQTAG_DATA}/ud-ewt
