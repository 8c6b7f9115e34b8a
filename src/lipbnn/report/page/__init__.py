"""From notebooks that have run to one HTML page that needs no network."""
