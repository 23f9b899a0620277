"""The pytest and unittest runners, and what they share."""
