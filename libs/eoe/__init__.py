"""The image classifier for eosinophilic esophagitis, or any cohort of two classes."""
