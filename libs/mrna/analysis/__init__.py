"""Evaluates and plots mRNA scores."""
