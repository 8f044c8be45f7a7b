"""Finding copies, near copies and families. `find.py` is the way in, and `docs/matching.md` has the method.

| Stage | Copies | Near copies |
| --- | --- | --- |
| Describe each crop | `fingerprints`, `descriptors`, `features` | `padding`, `descriptors` |
| Propose pairs | `copy_candidates`, `indexes` | `near_candidates`, `indexes` |
| Compare them | `copy_comparison`, `align` | `near_comparison`, `overlay` |
| Decide | `copies`, `survivors` | `near_copies`, `families` |

`photos` compares whole photos, and `thresholds` holds every number that decides a match.
"""
