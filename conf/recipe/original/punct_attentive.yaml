# @package _global_
model:
  chars: rnn
  char_dim: 50
  char_filters: 100
  highway: 2
  layers: 4
  stacking: dense
  inner_size: 50
  hidden_size: 300
  attention_dim: 300
  dropout: 0.25
  window: 200

trainer:
  batch_sentences: 32
  gradient_clip_val: 2.0
