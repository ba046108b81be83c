"""Descriptors, signals, threads, the terminal and the machine."""
