"""A runner that is started ahead of its order."""
