"""Models of a small sensor board's interfaces, exact enough to get things wrong the way hardware does."""
