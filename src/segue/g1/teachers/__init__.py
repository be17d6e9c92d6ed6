"""The controllers that the policy learns from."""
