"""The engine for a user's own loop. A function or a command trains in a child process, which the worker watches."""
