"""Holds the HTTP routes, and the middleware that every request passes first."""
