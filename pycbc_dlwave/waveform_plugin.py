"""PyCBC's ``DLWAVE`` approximant, which returns a stored extraction.

Every PyCBC job in the environment imports this module, so at the top it imports nothing.
No length estimator is registered: PyCBC loops for ever on one that ignores ``f_lower``.
"""


def time_domain(**parameters: object) -> tuple[object, object]:
    """Serve ``get_td_waveform``."""
    from pycbc_dlwave.extraction.polarisations import polarisations_in_time

    return polarisations_in_time(parameters)


def frequency_domain(**parameters: object) -> tuple[object, object]:
    """Serve ``get_fd_waveform``."""
    from pycbc_dlwave.extraction.polarisations import polarisations_in_frequency

    return polarisations_in_frequency(parameters)


# Without these PyCBC would insist on masses.
time_domain.required = ["delta_t"]  # type: ignore[attr-defined]
frequency_domain.required = ["delta_f"]  # type: ignore[attr-defined]
