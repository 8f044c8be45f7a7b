"""`view`: look at samples, in a browser or as a picture."""
