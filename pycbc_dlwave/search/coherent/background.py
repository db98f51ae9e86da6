"""Data with the same noise as a network's, in which no signal can be coherent."""

from typing import NamedTuple

import numpy as np

from pycbc_dlwave.search.coherent.data import NetworkData
from pycbc_dlwave.search.coherent.filtering import streams_of

SLIDE_SECONDS = 2.5
"""A slide moves the second site by this, the third by twice that, and so on. In a nearer one, a
signal could still meet a side lobe of its own. It is under the padding of the data."""
ALIKE_POWER = 1.25
"""The null stream stands for a triangle whose detectors' squared reaches are within this ratio."""


class Background(NamedTuple):
    """Data to search, the streams to filter in them, and the share of a search that this is."""

    data: NetworkData
    sites: list[np.ndarray]
    share: float


def null_stream(data: NetworkData) -> np.ndarray | None:
    """Return the mixture in which signals cancel, if the network is a triangle of like noises."""
    sites = streams_of(data)
    power = data.bin_power.sum(axis=1)
    if [site.shape for site in sites] != [(2, 3)] or power.max() > ALIKE_POWER * power.min():
        return None
    return np.linalg.eigh(data.prior.shape)[1][:, 0]


def background_of(data: NetworkData) -> Background | None:
    """Return the null stream in place of both polarisations, or else a time slide.

    One detector has neither.
    """
    sites = streams_of(data)
    null = null_stream(data)
    if null is not None:
        # Its two copies would give the same peaks, so only one of the two streams is filtered.
        (streams,) = sites
        first, second = (np.outer(stream.conj(), null) for stream in streams)
        return Background(data.mixed([(first, 0), (second, SLIDE_SECONDS)]), [streams[:1]], 1 / 2)
    if len(data.detectors) == 1:
        return None
    groups = np.unique(data.geometry.same_site, axis=0)
    if len(groups) == 1:
        groups = np.eye(len(data.detectors))
    slides = [(np.diag(group), index * SLIDE_SECONDS) for index, group in enumerate(groups)]
    return Background(data.mixed(slides), sites, 1.0)
