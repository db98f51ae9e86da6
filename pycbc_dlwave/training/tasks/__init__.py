"""What each preset learns from: its examples, its loss and its validation figure."""
