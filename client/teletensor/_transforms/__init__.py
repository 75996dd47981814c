"""Functions of functions: gradients, recorded programs, loops and profiles."""
