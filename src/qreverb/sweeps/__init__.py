"""Many realizations of many settings, on all cores."""
