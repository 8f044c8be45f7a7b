"""Download layouts that several sources have in common. Formats that own data has too are in `formats/`."""
