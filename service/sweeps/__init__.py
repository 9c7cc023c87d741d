"""Stored sweeps: starting and steering them, and showing and exporting their results."""
