"""The routes, and the gate that every request passes first."""
