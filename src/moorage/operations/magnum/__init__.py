"""A Magnum that clusters are imported from: its settings, its records, its certificates, and what it leaves."""
