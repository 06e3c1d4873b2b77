direction: maximize # dev F1
n_trials: 20
n_jobs: -1 # the number of trials that are sampled together; -1: hydra.launcher.n_jobs, or else one for each GPU
max_failure_rate: 1.0
