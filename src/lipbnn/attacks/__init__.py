"""Adversarial attacks within an L∞ ball."""
