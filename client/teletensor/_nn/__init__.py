"""Training: modules, optimizers, variables, and groups of servers."""
