"""`EarlyWarning`: alerts of mergers whose inspiral is still arriving."""
