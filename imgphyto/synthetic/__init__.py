"""Images and spectra with known answers, for the demo and the tests."""
