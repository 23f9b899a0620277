"""What a runner and the supervisor say to each other: the order, events, and the request to stop."""
