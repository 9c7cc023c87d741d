"""Schedules: when they fire, and how each firing compares with its baseline."""
