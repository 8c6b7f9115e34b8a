"""Finding, fetching, reading and checking images."""
