"""What people write: the keys of a sweep, and how its text is read."""
