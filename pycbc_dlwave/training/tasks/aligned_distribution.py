"""The distribution that the `aligned` preset learns from. Its model card holds a copy.

The networks learn what to keep of a residual from these shares and sizes, so they are its prior.
Ranges are uniform in the log unless they say otherwise. "Progress" runs from 0 to 1 along a signal,
half by squared SNR and half by log frequency.
"""

from dataclasses import dataclass

from pycbc_dlwave.simulation.population import SNR_SECONDS

Range = tuple[float, float]


@dataclass(frozen=True)
class Effect:
    """One way to depart from the family."""

    share: float
    """Of the sources that are out of family. Each may have several effects."""
    size: Range
    """Of either sign. The least is too small to see at most SNRs, which teaches restraint."""


@dataclass(frozen=True)
class Departures:
    """What takes a source out of the family. The shapes are generic, and no waveform model's."""

    in_family_share: float = 0.45
    """These have none of the effects below, so that the networks learn to leave a fit alone."""

    smooth_phase: Effect = Effect(0.35, (0.003, 4))
    """A waveform model's or a calibration's error, in root-mean-square radians."""
    smooth_amplitude: Effect = Effect(0.3, (0.003, 0.4))
    """The same, in the log of the amplitude."""
    smooth_corner: Range = (1, 25)
    """The number of half cycles along the signal above which a smooth error's spectrum falls."""
    smooth_steepness: Range = (1, 3)
    """Uniform. It falls as the squared number to minus this power."""

    early_phase: Effect = Effect(0.5, (0.2, 200))
    """A falling power of the frequency, in root-mean-square radians. The fit takes up most."""
    early_phase_power: Range = (1.5, 6)
    """Uniform. It takes in dipole radiation, at 7/3, and eccentricity, at 34/9."""
    late_phase: Effect = Effect(0.25, (0.2, 20))
    """A rising power, in radians at 1 kHz."""
    late_phase_power: Range = (1, 3)
    """Uniform. It takes in tides, at 5/3."""
    late_amplitude: Effect = Effect(0.3, (0.02, 0.5))
    """A rising power, in the log of the amplitude at 1 kHz."""
    late_amplitude_power: Range = (0.6, 1.3)
    """Uniform. It spans the first to the second post-Newtonian order."""

    modulation: Effect = Effect(0.35, (0.01, 0.7))
    """The depth of side bands, such as precession or the advance of periastron gives."""
    modulation_radians: Range = (10, 300)
    """The phase that they have still to turn through from 20 Hz; from 5 Hz it is thrice that."""
    modulation_power: Range = (0.6, 1.1)
    """Uniform. That phase falls as the frequency to minus this; precession gives 2/3 to 1."""
    modulation_growth: Range = (-0.2, 0.3)
    """Uniform. The depth goes as the frequency to this power."""

    late_start_share: float = 0.06
    late_start: Range = (0, 0.35)
    """Uniform: the progress before which there is no signal."""
    early_end_share: float = 0.1
    early_end: Range = (0.65, 1)
    """Uniform: the progress after which there is none, as when a star is torn apart."""
    edge_width: Range = (2e-3, 0.03)
    """Of such a start or end, in progress."""
    no_cut_off_share: float = 0.35
    """These run on past the family's cut-off, as many waveform models do."""
    lowest_run_on: float = 500
    """In Hz. A source that is cut off below this is so heavy that every model ends it."""


@dataclass(frozen=True)
class Omissions:
    """What the templates leave out of any source, even one of the family."""

    merger: Effect = Effect(0.5, (0.01, 0.3))
    """A ripple in the log of the amplitude, which grows to this size at the cut-off."""
    merger_cycles: Range = (1, 2)
    """Uniform. It has this many, evenly spaced in frequency, below the cut-off."""
    ringdown_share: float = 0.2
    ringdown_width: Range = (0.012, 0.12)
    """These end more or less gently than the family's taper: its width, in log frequency."""
    rotation_share: float = 0.8
    """Of whole signals, whose detectors turn with the Earth. Many simulations hold it still."""
    second_polarization: Range = (0.05, 1)
    """How well a network hears it, beside the first: from one detector to a triangle."""


@dataclass(frozen=True)
class Faults:
    """What real data do to a signal. Times are seconds before the merger."""

    whole_share: float = 0.75
    """Of examples whose data hold the whole signal."""
    short_data: Range = (4, SNR_SECONDS)
    """When the others' data start."""
    long_share: float = 0.65
    """Of the first kind, if the family holds whole signals. The rest have one segment of data."""
    long_data: Range = (200, 100_000)
    """When their data start. It is mostly before the signal does."""

    mean_gates: float = 0.3
    gate_time: Range = (0.01, 90)
    """Each octave of frequency is then gated about as often. A longer signal widens the range."""
    gate_seconds: Range = (0.03, 4)

    loud_noise_share: float = 0.1
    loud_noise_time: Range = (0.3, 90)
    loud_noise_half_width: Range = (0.5, 20)
    """Uniform, in seconds. Before the range of times above, it grows in step with the time."""
    loud_noise_weight: Range = (0.03, 0.8)
    """One over the PSD variation."""

    interference_share: float = 0.12
    """Of examples whose track is crossed by an overlapping signal, or by the rest of a glitch."""
    interference_size: Range = (0.7, 20)
    """Its amplitude over the source's, where the two cross."""
    interference_radians: Range = (300, 30_000)
    """Its phase from the source's is this times the squared progress from the crossing."""


@dataclass(frozen=True)
class Distribution:
    """Everything that is drawn for an example, besides its source and its detector."""

    snr: Range = (7.0, 3000.0)
    """From below the detection threshold to beyond the loudest that planned detectors expect."""
    common_snr: Range = (8.0, 150.0)
    common_snr_share: float = 0.65
    """Most examples lie where most detections will."""
    lost_before: Range = (-0.3, 0.3)
    """Uniform. The finder works outward from the middle of the band, and may lose a departing
    signal before this progress. Half of the time it does not."""
    departures: Departures = Departures()
    omissions: Omissions = Omissions()
    faults: Faults = Faults()


DISTRIBUTION = Distribution()
"""That of the shipped weights."""
