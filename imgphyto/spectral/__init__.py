"""The spectral core: scatter, denoising, normalising, unmixing and mixtures."""
