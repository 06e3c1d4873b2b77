kind: TensorBoardLogger
name: tensorboard
version: "" # A resumed run adds to the same curves.
default_hp_metric: false
