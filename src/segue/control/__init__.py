"""The robot side: the executor and all that runs with it."""
