# @package _global_
# The BiLSTM baseline with a softmax output, with its published settings, on CoNLL-2003.
defaults:
  - override /task: ner
  - override /model: bilstm_softmax
  - override /recipe: original

data:
  dir: ${oc.env:SEQTAG_DATA}/conll2003
