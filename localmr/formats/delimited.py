from localmr.formats.csv.source import CsvSource as DelimitedSource

__all__ = ["DelimitedSource"]
