"""`localmr sort`: tables grouped, ordered and cut to their top rows, with no user code."""
