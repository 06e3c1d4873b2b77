# @package _global_
# CoNLL-2003 entities, with the default model on static word vectors.
# SEQTAG_VECTORS or embedder.path names the word vectors.
defaults:
  - override /task: ner
  - override /embedder: vectors

data:
  dir: ${oc.env:SEQTAG_DATA}/conll2003

embedder:
  path: ${oc.env:SEQTAG_VECTORS,vectors.bin}
