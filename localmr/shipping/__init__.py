"""Sends a job to a process that is no fork of the driver: a clean worker, or an executor."""
