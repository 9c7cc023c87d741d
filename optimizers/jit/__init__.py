"""Machine code from plain arithmetic, through llvmlite and NVRTC: no C compiler, and under a second a kernel."""
