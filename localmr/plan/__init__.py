"""Plain data: what is to be done, and what a task counts while it does it."""
