"""What kind of point a run has ended at, and what to tell its user."""
