"""Text, paths and faults, which every other part uses."""
