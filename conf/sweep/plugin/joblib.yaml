n_jobs: -1 # -1: as many as fit on the GPUs, or else one for each core
batch_size: 1
