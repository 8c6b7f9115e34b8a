"""The one definition of every setting. Never imports torch."""
