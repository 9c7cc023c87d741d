"""Many runs on one GPU. A lane is one pack, whose step is a CUDA graph on a stream of its own."""
