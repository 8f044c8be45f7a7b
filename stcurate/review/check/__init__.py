"""`check`: the faults that a build, or anyone's LMDBs, can have."""
