"""Adversarial attacks within an L∞ or an L₂ ball."""
