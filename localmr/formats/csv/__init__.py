"""The one CSV reader, under jobs, batch mappers and `sort`. Every cell is text."""
