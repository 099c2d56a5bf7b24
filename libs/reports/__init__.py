"""Makes self-contained HTML reports, and the pictures in them."""
