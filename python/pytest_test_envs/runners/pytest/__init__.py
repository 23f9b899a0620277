"""Runs pytest for the supervisor."""
