"""A classifier's probability that each candidate is a signal."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from pycbc_dlwave.bands.envelopes import ENVELOPE_CHANNELS, PIECES
from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.backend import to_host
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.matches import Matches
from pycbc_dlwave.finder.ranking import templates_of
from pycbc_dlwave.finder.tracks import Stack
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.search.options import SHIPPED_CLASSIFIER

MEASURED_AT_ONCE = 8
CLASSIFIED_AT_ONCE = 32
"""Every batch is filled to these sizes, so that all share one graph."""


def envelopes_of(family: Family, table: np.ndarray, data: Conditioned) -> np.ndarray:
    """Return what a classifier sees of each candidate in one detector."""
    parts = [np.empty((0, len(BANDS), PIECES, ENVELOPE_CHANNELS), np.float32)]
    stack = Stack.of([data])
    for first in range(0, len(table), MEASURED_AT_ONCE):
        rows = np.resize(table[first : first + MEASURED_AT_ONCE], MEASURED_AT_ONCE)
        matches = Matches.measure(stack, templates_of(family, rows, data.strain.start_time))
        parts.append(to_host(matches.envelopes.inputs))
    return np.concatenate(parts)[: len(table)]


def signal_probabilities(
    family: Family, table: np.ndarray, data: Conditioned, classifiers: Sequence[PathLike]
) -> np.ndarray:
    """Return each classifier's probability for each candidate in one detector."""
    probabilities = np.ones((len(classifiers), len(table)))
    if not probabilities.size:
        return probabilities
    envelopes = envelopes_of(family, table, data)
    for own, name in zip(probabilities, classifiers, strict=True):
        model = load_model(name, [SHIPPED_CLASSIFIER], family)
        for first in range(0, len(table), CLASSIFIED_AT_ONCE):
            batch = envelopes[first : first + CLASSIFIED_AT_ONCE]
            logits = model.predict(np.resize(batch, (CLASSIFIED_AT_ONCE, *batch.shape[1:])))
            own[first : first + len(batch)] = expit(logits[: len(batch), 0].astype(float))
    return probabilities
