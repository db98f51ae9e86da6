"""Sources as named columns, each of which means what it does in PyCBC."""

import math

import numpy as np
from pycbc import conversions

from pycbc_dlwave.inference.distances import redshift_at
from pycbc_dlwave.inference.likelihood import Likelihood
from pycbc_dlwave.inference.parameters import Sources
from pycbc_dlwave.simulation.response import Site, sidereal_time

Columns = dict[str, np.ndarray]


def seen_by(site: Site, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Return what multiplies each face-on waveform at 1 Mpc in a detector, and its arrival time."""
    tc = columns["tc"]
    hour_angle = sidereal_time(tc[0], tc - tc[0]) - columns["ra"]
    plus, cross, delay = site.response(hour_angle, columns["dec"], columns["polarization"])
    cosine = np.cos(columns["inclination"])
    pattern = plus * (1 + cosine**2) / 2 - 1j * cross * cosine
    return pattern * np.exp(2j * columns["coa_phase"]) / columns["distance"], tc + delay


def name_columns(sources: Sources, likelihood: Likelihood) -> Columns:
    """Return the parameters that the strain can tell, with those that follow from them."""
    binaries = sources.binaries
    masses = binaries.mass1, binaries.mass2
    columns = binaries._asdict() | {
        "mass1": masses[0],
        "mass2": masses[1],
        "chi_eff": conversions.chi_eff(*masses, binaries.spin1z, binaries.spin2z),
        "lambda_tilde": conversions.lambda_tilde(*masses, binaries.lambda1, binaries.lambda2),
    }
    if not binaries.eccentricity.any():
        del columns["eccentricity"]

    data = likelihood.data
    arrival = data.merger_times[0] + sources.delay
    place = {"ra": sources.ra, "dec": sources.dec} | sources.orientations._asdict()
    place["tc"] = arrival - data.geocentre_to_loudest(sources.ra, sources.dec)
    effective = [1 / abs(seen_by(site, place)[0]) for site in data.sites]
    if math.isnan(likelihood.observations[0].strain_scale):
        scale = data.reference_distance(likelihood.chirp_mass) / likelihood.reference_distance
        return columns | {"tc": arrival, "distance_over_scale": effective[0] * scale}
    if len(effective) == 1:
        columns["effective_distance"] = effective[0]
    if not likelihood.detectors:
        return columns | {"tc": arrival}

    redshift = redshift_at(place["distance"])
    in_source = {
        f"src{name}": columns[name] / (1 + redshift) for name in ("mass1", "mass2", "mchirp")
    }
    by_detector = zip(likelihood.detectors, effective, strict=True)
    distances = {f"{detector}_effective_distance": each for detector, each in by_detector}
    return columns | place | {"redshift": redshift} | in_source | distances
