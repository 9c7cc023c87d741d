"""Users' own code: copied when a sweep is submitted, tried out once, and imported from the copy by workers."""
