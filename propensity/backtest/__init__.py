"""Replaying past periods: what the lists would have been, and what they would have achieved."""
