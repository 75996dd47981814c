"""Where tensors' bytes are, who pays for them, and who may touch them."""
