# @package _global_
# The model of conll2003_ner_semicrf, distilled from a run of conll2003_ner_roberta. Add teacher=RUN.
defaults:
  - conll2003_ner_semicrf

teacher: ???

data:
  unlabelled:
  - ${oc.env:SEQTAG_DATA}/conll2000/train.txt
  - ${oc.env:SEQTAG_DATA}/conll2000/test.txt

model:
  dropout: 0.3

optimizer:
  lr: 0.003
