"""Classifies images as eosinophilic esophagitis or not, or into any other two classes."""
