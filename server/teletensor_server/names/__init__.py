"""Named tensors, in memory and in the data folder."""
