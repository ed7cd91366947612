"""The benchmarks behind the speed page."""
