"""Join spectra to another job's results by sample, and relate the two with PLS.

The data are synthetic: 60 water samples, each with an emission spectrum, and a table of cell
concentrations by class such as the plankton job gives. Run it from any folder.
"""

import numpy as np
import pandas as pd

from imgphyto import fluorescence, stats
from imgphyto.synthetic.spectra import mixed_spectra, pure_spectra

spectra, shares = mixed_spectra(60, noise=0.005)
counted = np.random.default_rng(0).poisson(2000 * shares)
concentrations = pd.DataFrame(counted, columns=pure_spectra().samples).add_prefix("cells_")
concentrations.insert(0, "sample", spectra.samples)

tables = {
    "whole spectra": (fluorescence.convert(spectra, wide=True), "490/*"),
    "principal components": (fluorescence.components(spectra, count=4).table, "spectrum_pc*"),
    "unmixed amounts": (fluorescence.unmix(spectra, pure_spectra()).table, "amount_*"),
}
for title, (table, predictors) in tables.items():
    result = stats.pls(concentrations, x=predictors, y="cells_*", join=[table])
    print(f"From {title}: Q2 {result.q2:.3f} with {result.components} PLS components")
