"""Columns and tables that are derived from stored records."""
