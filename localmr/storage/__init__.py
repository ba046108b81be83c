"""Where files are, and how a job's output comes to be published."""
