"""Two names of `localmr.storage`, for the readers and writers that import them from here."""

from localmr.storage.disk import sync
from localmr.storage.manifest import METADATA

__all__ = ["METADATA", "sync"]
