"""Machine code from plain arithmetic, through llvmlite: no C compiler, and tens of milliseconds a kernel."""
