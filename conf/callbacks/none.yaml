# Selects no callback, for example in place of those that an experiment selects.
{}
