# Stops when dev F1 has not improved by min_delta. trainer.patience applies as well.
early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: dev_f1
  mode: max
  patience: 3
  min_delta: 0.001
