"""Sound files and spectra."""
