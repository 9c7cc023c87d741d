"""Linear models and the quadratic, compiled so that each SIMD lane trains one run."""
