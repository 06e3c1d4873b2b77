name: global_mean
