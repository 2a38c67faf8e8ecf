"""Labelled conversations made from single voices."""
