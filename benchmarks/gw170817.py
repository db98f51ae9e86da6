"""Estimate GW170817 from its three 32 s files, and draw it over the published samples."""

import argparse
from pathlib import Path

import h5py
import numpy as np
from matplotlib import pyplot as plt
from pycbc import conversions

from pycbc_dlwave import Posterior, estimate, extract
from pycbc_dlwave.common.plotting import SIGNAL_COLOUR, house_style, save_figure

COUNTERPART = 3.44616, -0.40808
"""Of AT 2017gfo, in radians. The published samples are fixed there."""
LABELS = {
    "mchirp": r"Chirp mass [$M_\odot$]",
    "q": "Mass ratio",
    "chi_eff": "Effective spin",
    "lambda_tilde": r"Tidal deformability $\tilde\Lambda$",
    "distance": "Luminosity distance [Mpc]",
    "inclination": "Inclination [rad]",
}


def read_published(path: Path) -> dict[str, np.ndarray]:
    """Return the low-spin samples of GWTC-1, under our names."""
    with h5py.File(path) as file:
        rows = file["IMRPhenomPv2NRT_lowSpin_posterior"][()]
    masses = rows["m1_detector_frame_Msun"], rows["m2_detector_frame_Msun"]
    spins = rows["spin1"] * rows["costilt1"], rows["spin2"] * rows["costilt2"]
    return {
        "mchirp": conversions.mchirp_from_mass1_mass2(*masses),
        "q": masses[0] / masses[1],
        "chi_eff": conversions.chi_eff(*masses, *spins),
        "lambda_tilde": conversions.lambda_tilde(*masses, rows["lambda1"], rows["lambda2"]),
        "distance": rows["luminosity_distance_Mpc"],
        "inclination": np.arccos(rows["costheta_jn"]),
    }


def draw(posterior: Posterior, published: dict[str, np.ndarray], path: Path) -> None:
    """Draw each parameter's two histograms."""
    with house_style():
        figure, grid = plt.subplots(2, 3, figsize=(10, 5.5), layout="constrained")
        for axes, (name, label) in zip(grid.flat, LABELS.items(), strict=True):
            ours = posterior.samples[name]
            ends = np.quantile(np.concatenate([ours, published[name]]), [0.001, 0.999])
            shared = {"bins": np.linspace(*ends, 41), "density": True}
            axes.hist(published[name], color="0.75", label="GWTC-1", **shared)
            label_ours = "pycbc_dlwave, from the last 15 s"
            axes.hist(ours, histtype="step", color=SIGNAL_COLOUR, lw=2, label=label_ours, **shared)
            axes.set(xlabel=label, yticks=[])
            axes.locator_params("x", nbins=4)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
        figure.suptitle("GW170817 with low spins, and the sky fixed at the counterpart")
    save_figure(figure, path)


def main() -> None:
    """Print both posteriors, and write the pictures that the docs show."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("published", type=Path, help="GW170817_GWTC-1.hdf5")
    parser.add_argument("strain", type=Path, nargs="+")
    parser.add_argument("--plot-dir", type=Path, default=Path())
    options = parser.parse_args()
    results = extract(options.strain)
    results.plot(options.plot_dir / "gw170817.png")
    free = estimate(results, prior="low-spin")
    print(results, *results.values(), free, sep="\n")
    print(
        f"the counterpart's credible level: {free.sky_map.searched_probability(*COUNTERPART):.2f}"
    )
    free.plot(options.plot_dir / "corner.png")
    free.plot_sky(options.plot_dir / "sky.png")

    fixed = estimate(results, prior="low-spin", sky_position=COUNTERPART, samples=8000)
    print(fixed)
    draw(fixed, read_published(options.published), options.plot_dir / "gw170817_published.png")


if __name__ == "__main__":
    main()
