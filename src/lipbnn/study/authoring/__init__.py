"""Aids for writing a study: the starter, the schema, the manual of settings and the list of shipped studies."""
