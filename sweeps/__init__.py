"""What a sweep is: its spec, its plan, the messages to its workers, and the analysis and charts of its results."""
