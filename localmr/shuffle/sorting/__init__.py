"""The one sort. It knows columns, and nothing of blocks, spills or groups."""
