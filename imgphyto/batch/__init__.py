"""Run a function over many items: workers and progress."""
