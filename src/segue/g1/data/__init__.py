"""Recording what the teachers do, on their own or from the states that a student reaches."""
