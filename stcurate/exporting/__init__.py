"""Hand a build to another trainer."""
