"""With this folder on PYTHONPATH, signals make a worker hang wherever it is, or hold the GIL for a while."""

import ctypes
import signal
import time

GIL_SECONDS = 12

signal.signal(signal.SIGRTMIN + 1, lambda *_: time.sleep(10**6))
signal.signal(signal.SIGRTMIN + 2, lambda *_: ctypes.PyDLL(None).sleep(10**6))
signal.signal(signal.SIGRTMIN + 3, lambda *_: ctypes.PyDLL(None).sleep(GIL_SECONDS))
