# @package _global_
# The BiLSTM-CNN-CRF after Ma and Hovy (2016), with its published settings, on CoNLL-2003.
# SEQTAG_VECTORS or embedder.path names the word vectors.
defaults:
  - override /task: ner
  - override /model: blstm_cnn_crf
  - override /embedder: vectors
  - override /recipe: original

data:
  dir: ${oc.env:SEQTAG_DATA}/conll2003

embedder:
  path: ${oc.env:SEQTAG_VECTORS,vectors.bin}
