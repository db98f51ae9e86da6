"""Score `extract` on whole signals in a network, by the network overlap."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.detection.options import AnalysisOptions
from pycbc_dlwave.evaluation.trials import STITCHED, TRIGGER_ERROR_SECONDS, NetworkTrial
from pycbc_dlwave.extraction import api
from pycbc_dlwave.extraction.network_result import Extractions
from pycbc_dlwave.extraction.reconstruction.steps import REFERENCE
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.simulation.events import EventPopulation
from pycbc_dlwave.simulation.injector import NetworkInjection, NetworkInjector
from pycbc_dlwave.types.strain import Strain, StrainSource


@dataclass(frozen=True)
class NetworkBench:
    """A network to inject into, and the models to score through the public call."""

    injector: NetworkInjector
    population: EventPopulation
    models: Mapping[str, Model]
    options: AnalysisOptions
    with_trigger: bool = True
    by_stage: bool = False

    def run_trial(self, snr: float, rng: np.random.Generator) -> NetworkTrial:
        """Draw an event at a network SNR, or noise alone at 0, and extract it with every model."""
        event = self.population.draw(rng, self.injector.reach, snr) if snr else None
        injection = self.injector.inject(event, snr, rng)
        trigger = injection.merger_time + rng.uniform(-TRIGGER_ERROR_SECONDS, TRIGGER_ERROR_SECONDS)

        started = time.process_time()
        methods, errors = self._extract(injection, trigger if self.with_trigger else None)
        trial = NetworkTrial(
            snr,
            detected=False,
            found_snr=0.0,
            event=injection.event,
            duration=injection.simulator.duration,
            false_alarm_probability=1.0,
            cpu_seconds=time.process_time() - started,
            errors=errors,
        )
        return _score(trial, injection, methods) if methods else trial

    def _extract(
        self, injection: NetworkInjection, trigger: float | None
    ) -> tuple[dict[str, Extractions], dict[str, str]]:
        """Return the results by method, and by model any error that came instead."""
        strain = {
            detector: StrainSource.holding(each, f"{detector}:STRAIN")
            for detector, each in injection.strains.items()
        }
        methods: dict[str, Extractions] = {}
        errors = {}
        for name, model in self.models.items():
            try:
                if self.by_stage:
                    stages = api.extract_stages(strain, trigger, model=model, **self.options)
                else:
                    stages = {"both": api.extract(strain, trigger, model=model, **self.options)}
            except InputError as error:
                errors[name] = str(error)
                continue
            for stage, results in stages.items():
                methods.setdefault(stage if stage == REFERENCE else f"{name} {stage}", results)
        return methods, errors


def waveforms_of(results: Extractions) -> dict[str, Strain]:
    """Return the samples of each detector's ``waveform`` as a plain array."""
    return {detector: result.whole("waveform") for detector, result in results.items()}


def _score(
    trial: NetworkTrial, injection: NetworkInjection, methods: Mapping[str, Extractions]
) -> NetworkTrial:
    """Fill in the verdict, which all methods share, and then each one's overlap."""
    results = next(iter(methods.values()))
    trial = replace(
        trial,
        detected=bool(results.detected),
        found_snr=float(results.snr),
        false_alarm_probability=float(results.false_alarm_probability),
    )
    if not trial.detected or injection.event is None:
        return trial

    scores = {
        method: injection.simulator.overlap(waveforms_of(each), injection.signals)
        for method, each in methods.items()
    }
    return replace(
        trial,
        overlaps={method: {STITCHED: score.overlap} for method, score in scores.items()},
        amplitudes={method: score.amplitude for method, score in scores.items()},
        time_error=results.merger_time - injection.arrival_time(results.loudest_key),
        chirp_mass_error=results.chirp_mass - injection.event.source.chirp_mass,
    )
