"""From classified images to concentrations: samples, calibration and abundance."""
