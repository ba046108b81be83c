"""A run's events, and the page that is drawn from them."""
