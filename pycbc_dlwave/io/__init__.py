"""Other people's formats: strain, PSDs, segments and triggers, as files and as objects."""
