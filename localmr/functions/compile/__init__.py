"""Turns users' functions into loops that fill columns."""
