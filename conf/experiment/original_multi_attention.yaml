# @package _global_
# The self-attentive slot tagger, with its published settings, on MEDIA.
defaults:
  - override /task: slu
  - override /model: multi_attention
  - override /recipe: original

data:
  dir: ${oc.env:SEQTAG_DATA}/media
