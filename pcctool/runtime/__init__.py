"""What the process runs on: compilation and its cache, SIMD lanes, threads, memory and garbage collection."""
