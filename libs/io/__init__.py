"""Reads and writes files and tables, and understands what people type in them."""
