# @package _global_
# After Ma and Hovy (2016). The published word vectors were GloVe's: add embedder=vectors embedder.path=FILE.
model:
  char_dim: 100
  char_filters: 200
  char_width: 5
  highway: 2
  hidden_size: 300
  dropout: 0.5

optimizer:
  decay: inverse_time

trainer:
  batch_sentences: 20
