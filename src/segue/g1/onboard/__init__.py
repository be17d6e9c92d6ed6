"""Running a policy on the G1 itself: its messages, the safety states, and a simulated robot."""
