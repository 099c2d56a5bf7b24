"""Holds the Ray Serve deployments, the HTTP API in front of them, and the review room."""
