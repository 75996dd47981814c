"""PyTorch's own table of ops and samples, run on its CPU and on our device.

`python -m tests.support.opinfo --device torch-cpu --mode gradients add 'linalg.*'` runs chosen entries.
"""
