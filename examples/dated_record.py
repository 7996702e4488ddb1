"""From a pandas Series with dates and a gap to fitted parameters, a smoothed path and a forecast.

python examples/dated_record.py [folder for the pictures]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import moran

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

# A lake's level relaxes to a normal height, at a rate per day, and is read from a rough gauge.
lake = moran.Diffusion(
    drift=lambda x, rate, normal: rate * (normal - x),
    diffusion=lambda x, sigma: sigma,
    initial=3.0,
    names="level",
)
gauge = moran.Readings.gaussian(lambda x: x, noise=lambda x, error: error)
clock = {"t_start": "2024-01-01", "time_unit": "1D", "dt": 1.0}

# Made-up data stands in for a real record, so that there is a truth to compare with.
true = {"rate": 0.1, "normal": 3.0, "sigma": 0.15, "error": 0.25}
days = pd.date_range("2024-01-02", "2024-06-30")
truth = moran.synthetic_data(lake, gauge, days, params=true, seed=1, **clock)
record = truth["y"].to_series()
record["2024-03-10":"2024-03-25"] = np.nan

fitted = moran.fit(
    lake,
    gauge,
    record,
    guess={"rate": 0.5, "normal": 2.0, "sigma": 0.5, "error": 0.5},
    bounds={"rate": (0, 1), "sigma": (0, None), "error": (0, None)},
    atol=0.05,
    seed=2,
    **clock,
)
table = fitted[["estimate", "estimate_se", "estimate_monte_carlo_se"]].to_dataframe()
print(fitted.attrs["message"], table.assign(true=pd.Series(true)).round(3), sep="\n")

best = {"params": table["estimate"].to_dict(), "seed": 3, **clock}
ahead = pd.date_range(days[0], "2024-07-31")
forecast = moran.particle_filter(lake, gauge, record, times=ahead, **best)
smoothed = moran.smooth(lake, gauge, record, n_particles=2000, **best)

figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(9, 6), layout="constrained")
moran.plot.filtered(forecast, top, data=record, truth=truth)
moran.plot.filtered(smoothed, bottom, data=record, truth=truth)
figure.savefig(folder / "lake.png")
