"""Runs unittest cases for the supervisor, without pytest."""
