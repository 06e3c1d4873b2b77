# The Hydra config of a sweep. A plugin's defaults are in plugin/, and a job's own settings in ../config.yaml.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  output_subdir: null
  job:
    name: seqtag
  sweep:
    subdir: .
