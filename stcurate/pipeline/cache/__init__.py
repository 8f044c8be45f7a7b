"""Work saved by earlier builds, and the rule for when it still holds."""
