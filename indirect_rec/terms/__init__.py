"""Terms that are added to every score, at the time of the request."""
