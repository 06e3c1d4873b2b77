# @package _global_
# Weibo entities, with the task's default model and recipe.
defaults:
  - override /task: zh_ner

data:
  dir: ${oc.env:SEQTAG_DATA}/weibo
