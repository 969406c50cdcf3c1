"""Collaborative filtering: one small interface, the methods behind it, the `cf` commands, and scores as features."""
