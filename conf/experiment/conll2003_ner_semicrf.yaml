# @package _global_
# CoNLL-2003 entities: the best model without a transformer.
# SEQTAG_VECTORS or embedder.path names the word vectors.
defaults:
  - override /task: ner
  - override /model: semicrf
  - override /embedder: vectors
  - override /recipe: accurate

data:
  dir: ${oc.env:SEQTAG_DATA}/conll2003

embedder:
  path: ${oc.env:SEQTAG_VECTORS,vectors.bin}
