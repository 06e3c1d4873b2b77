# @package _global_
# For a recipe that does not use a task's tuning.
