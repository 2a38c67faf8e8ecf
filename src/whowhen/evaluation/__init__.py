"""Scores, comparison and tuning."""
