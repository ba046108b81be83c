"""Parquet, in and out."""

from localmr.formats.parquet.source import ParquetSource

__all__ = ["ParquetSource"]
