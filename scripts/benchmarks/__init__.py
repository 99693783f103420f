"""The suites of scripts/benchmark.py. Each has `run(device, wanted)`, which yields rows."""
