"""A user's own data: find its label files, locate their images and assign their splits."""
