# @package _global_
# The Chinese BiLSTM-CRF, with its published settings, on People's Daily.
defaults:
  - override /task: zh_ner
  - override /model: bilstm_crf
  - override /recipe: original

data:
  dir: ${oc.env:SEQTAG_DATA}/peoples-daily
