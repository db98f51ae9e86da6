"""Every signal in long strain: candidates, their ranking, coincidences and early warning."""
