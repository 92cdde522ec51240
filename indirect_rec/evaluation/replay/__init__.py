"""A log replayed in time order, as a site would run it, beside the lists it could serve instead."""
