"""Plankton images, photo series and fluorescence spectra, turned into numbers."""

import lazy_loader

__version__ = "0.3.1"

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submodules=["fluorescence", "photos", "plankton", "stats"]
)
