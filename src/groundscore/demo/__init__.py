"""The demo: synthetic benchmarks, and a tour of a project over them."""
