# A task selects its tuning and its model, and a model its decoder and embedder. Later files override earlier ones.
# The recipe is last: it sets values, scales them, or removes the tuning.
# Files in experiment/ and callbacks/ are applied afterwards, like command-line overrides.
defaults:
  - _self_
  - task: ner
  - recipe: default
  - logger: none

seed: 1
run_dir: null # null: a new directory under runs/
init_from: null # a trained model whose weights initialize this one
teacher: null # a trained model whose probabilities this one learns: a directory, or hf://NAME

recipe:
  embedder: null # the embedder that embedder=auto selects; null: scratch on a bundled sample, else the next
  pretrained_embedder: contextual
  transformer_lr: 6.0e-5 # suits a base-size model; a large one needs less

data:
  dir: null # a directory whose file names contain train, dev and test
  train: null # one file, or [a list]
  dev: null
  test: null # one file, or [a list]
  unlabelled: null # text for a teacher to label, which is trained first if teacher is null: one file, or [a list]
  dataset: null # a Hugging Face dataset, by name or directory
  subset: null
  format: null # null: recognised from each file
  token_column: 0
  tag_column: null # null: the task's column
  feature_columns: []
  tag_names: [] # the names of the integer tags 0, 1, ...
  unknown_tag: null # marks an unannotated token; null: ? among span tags
  encoding: null # null: UTF-8
  holdout: 0.1 # the fraction of train that becomes dev when there is no dev file; 0 fits on all of it
  fold: null # for cross-validation: the fold of train, from 0, that becomes the test set
  fold_count: 5

# Settings of all models. A transformer replaces the word and character settings.
model:
  word_dim: 0 # of learned word vectors; 0 for none
  word_dropout: 0.1
  shapes: true # a feature for each word's capitals and digits
  chars: cnn
  char_dim: 32
  char_filters: 68
  char_width: 3
  char_vectors: null
  word_boundaries: false
  feature_dim: 32
  highway: 0
  streams: false
  cell: lstm
  layers: 1
  stacking: joined
  hidden_size: 192 # in each direction
  inner_size: null # of all layers but the last; null: hidden_size
  residual: false
  layer_norm: false
  attention: none
  attention_dim: 64
  attention_heads: 8
  dropout: 0.45
  input_dropout: null # null: dropout
  recurrent_dropout: 0.0
  context: 512 # the maximum number of words from a document's sentences to read together; 0 for one sentence at a time
  window: 512 # a longer sentence is read in overlapping windows
  output: crf # this and the next are for token models
  scheme: bioes

# A registered component is selected with encoder=NAME or head=NAME, and its options are keys of these sections.
encoder:
  name: recurrent # the built-in encoder, which the model section configures
head: null # null: the built-in head that model.head names

decoder:
  threshold: null # the minimum confidence of a span; null: the decoder's own choice

optimizer:
  name: adamw
  lr: 0.005
  weight_decay: 0.1
  momentum: 0.9 # of sgd and rmsprop
  warmup: 0.05 # the fraction of all steps
  decay: linear
  decay_rate: 0.05 # per epoch, for inverse_time and exponential
  min_lr: 0.0

trainer:
  max_epochs: null # null: as many as the token budget allows, from 3 to epoch_limit
  epoch_limit: 40
  min_tokens: 0 # raises epoch_limit, up to 40, on a corpus so small that training would have fewer
  token_budget: 4000000
  batch_tokens: 1024
  min_batches: 32 # per epoch; a small corpus gets smaller batches
  batch_sentences: null # shuffled batches of this many, in place of batch_tokens
  patience: null # null: half of the epochs, and at least 5
  keep_best: 1
  checkpoint_seconds: 300 # between checkpoints inside an epoch; each epoch ends with one
  word_prediction: 0.0 # the weight of a second loss, for predicting the neighbouring words
  recasing: 0.0 # the fraction of sentences that are shown in lower case, in capitals or in Title Case
  word_noise: 0.0 # the fraction of a transcript's words that are substituted, deleted or inserted
  precision: null # null: bf16-mixed on a GPU, or a CPU that has bf16 instructions, else 32-true
  devices: 1 # a count, [a list of GPUs], or auto for all
  cuda_graphs: false # replays each step as a CUDA graph; see docs/sweeps.md
  # These go to Lightning's Trainer, as do the other arguments that docs/training.md lists.
  accelerator: auto
  gradient_clip_val: 1.0

callbacks: {} # by name: a Lightning callback class as _target_, and its arguments
