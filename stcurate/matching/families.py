"""Families: the samples that must stay on one side of a split."""

import numpy as np

from stcurate import hashing
from stcurate.matching.arrays import Indices, components
from stcurate.matching.labels import LabelIds
from stcurate.matching.near_candidates import share_enough
from stcurate.matching.thresholds import THRESHOLDS


def pairs_with_key(keys: hashing.Hashes) -> Indices:
    """Return two rows that pair each sample with the first that has its key. A key of 0 is none."""
    keyed = np.flatnonzero(keys)
    first = keyed[hashing.first_equal(keys[keyed])]
    return np.stack([keyed, first])[:, keyed != first]


def code_keys(labels: LabelIds) -> hashing.Hashes:
    """Return a hash of each label that is a code, and 0 for the others."""
    keys = np.zeros(len(labels.caseless), np.uint64)
    texts, text = np.unique(labels.caseless[labels.is_code], return_inverse=True)
    keys[labels.is_code] = hashing.hash_each([labels.texts[at].encode() for at in texts.tolist()])[text]
    return keys


def join_families(stated: Indices, alike: Indices, photos: hashing.Hashes) -> Indices:
    """Return, for each sample, the first of its family.

    The pairs in `stated` and the words of a photo always stay together. So do the pairs that look `alike`,
    unless logos, headers and common words would then chain much of the data into one family. In that case
    they join only photos that share much of their text.
    """
    count = len(photos)
    certain = np.hstack([stated, pairs_with_key(photos)])
    family = components(count, *np.hstack([certain, alike]))
    if np.bincount(family, minlength=1).max() <= THRESHOLDS.widespread * count:
        return family

    word = components(count, *alike)
    photo = components(count, *pairs_with_key(photos))
    on_photos = np.bincount(np.unique(np.stack([word, photo]), axis=1)[0], minlength=count)
    widespread = on_photos[word] > max(THRESHOLDS.widespread * len(np.unique(photo)), 2)
    related = share_enough(photo, np.where(widespread, -1, word), *alike)
    return components(count, *np.hstack([certain, alike[:, related]]))


def name_families(family: Indices, *keys: hashing.Hashes) -> hashing.Hashes:
    """Give each family the lowest key of its members, from the first of `keys` in which it has one.

    Keys are hashes of content, so a family's name does not depend on the names or the order of files.
    """
    none = np.iinfo(np.uint64).max
    names = np.full(len(family), none, np.uint64)
    for column in keys:
        lowest = np.full(len(family), none, np.uint64)
        np.minimum.at(lowest, family[column != 0], column[column != 0])
        names = np.where(names == none, lowest, names)
    return names[family]
