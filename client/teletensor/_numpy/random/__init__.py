"""`numpy.random`, drawn on the server."""
