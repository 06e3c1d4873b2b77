# @package _global_
# The late-fusion punctuation model, with its published settings, on TED.
# SEQTAG_VECTORS or embedder.path names the word vectors.
defaults:
  - override /task: punct
  - override /model: punct_attentive
  - override /embedder: vectors
  - override /recipe: original

data:
  dir: ${oc.env:SEQTAG_DATA}/ted

embedder:
  path: ${oc.env:SEQTAG_VECTORS,vectors.bin}
