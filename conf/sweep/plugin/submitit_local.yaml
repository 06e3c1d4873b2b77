timeout_min: 10080
