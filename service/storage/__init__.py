"""Data and plug-in code, stored by hash."""
