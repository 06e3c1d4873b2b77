timeout_min: 720
max_num_timeout: 3 # A job that times out is requeued, and resumes from its last checkpoint.
cpus_per_task: 4
mem_gb: 16
