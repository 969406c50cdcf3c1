"""Scores as features of response models. Scoring from a cached fit loads no method."""
