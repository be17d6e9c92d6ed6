"""Speed comparisons. Each is a module whose `run()` yields `Measurement`s."""
