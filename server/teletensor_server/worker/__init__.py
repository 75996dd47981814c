"""What runs one user's work: batches, commands and `Execute`."""
