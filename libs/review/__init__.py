"""A pathologist's review: what is shown, what was said, and what follows from it."""
