"""The vocabulary that every layer shares: specs, requests, tasks, the timeline and errors."""
