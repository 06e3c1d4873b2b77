# @package _global_
# People's Daily entities on bert-base-chinese, for two epochs.
defaults:
  - override /task: zh_ner
  - override /embedder: transformer

data:
  dir: ${oc.env:SEQTAG_DATA}/peoples-daily

trainer:
  max_epochs: 2
