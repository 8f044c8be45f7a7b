"""What a build is on disk: LMDBs, the manifest and build.json."""
