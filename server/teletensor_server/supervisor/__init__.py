"""What outlives a worker: names, the cache and the ledger. It starts and ends the workers, and runs no op itself."""
