"""The Ray Tune pool. It runs in a process of its own, and is the only code that imports Ray."""
