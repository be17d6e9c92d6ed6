"""Reward fine-tuning: from a public walking policy to a teacher that takes hard pushes."""
