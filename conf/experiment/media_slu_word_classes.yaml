# @package _global_
# MEDIA slots, with the corpus's word classes as an input feature.
defaults:
  - override /task: slu

data:
  dir: ${oc.env:SEQTAG_DATA}/media
  feature_columns:
  - 1
