"""Turns a table of runs that were trained elsewhere into a finished sweep."""
