"""Deployments for Ray Serve, the HTTP API in front of them, and the review room."""
