"""Whom a command might contact. This is the only step that knows whether they came from a day, a file or scores."""
