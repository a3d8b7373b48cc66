"""Servers that we start on loopback, and end again."""
