# @package _global_
# The BiLSTM-CRF, with its published settings, on the cumulative sum problem.
defaults:
  - override /task: cumsum
  - override /model: bilstm_crf
  - override /recipe: original
