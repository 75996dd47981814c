"""How the server's processes start, share memory and locks, and call each other. All of it needs Linux."""
