"""`scan`: every signal in long strain, in one detector or several."""
